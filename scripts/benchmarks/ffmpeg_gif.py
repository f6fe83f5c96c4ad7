"""FFmpeg's palettegen and paletteuse as a command: ffmpeg_gif.py CLIP MODE OUT.gif."""

import sys
from collections.abc import Iterator

import av

# The options of palettegen and of paletteuse.
MODES = {
    "one palette, no dither": ("", "dither=none"),
    "one palette of what moves, no dither": ("stats_mode=diff", "dither=none:diff_mode=rectangle"),
}


def filtered(graph: av.filter.Graph) -> Iterator[av.VideoFrame]:
    while True:
        try:
            yield graph.pull()
        except av.BlockingIOError, av.EOFError:
            return


def convert(clip: str, mode: str, output: str) -> None:
    with av.open(clip) as source, av.open(output, "w") as target:
        stream = source.streams.video[0]
        stream.codec_context.thread_type = "AUTO"
        graph = av.filter.Graph()
        split, use = graph.add("split"), graph.add("paletteuse", MODES[mode][1])
        generate = graph.add("palettegen", MODES[mode][0])
        graph.add_buffer(template=stream).link_to(split)
        split.link_to(use, 0, 0)
        split.link_to(generate, 1, 0)
        generate.link_to(use, 0, 1)
        use.link_to(graph.add("buffersink"))
        graph.configure()

        gif = target.add_stream("gif", stream.average_rate)
        gif.width, gif.height, gif.pix_fmt = stream.width, stream.height, "pal8"
        for frame in source.decode(stream):
            graph.push(frame)
        graph.push(None)
        for frame in filtered(graph):
            target.mux(gif.encode(frame))
        target.mux(gif.encode(None))


if __name__ == "__main__":
    convert(*sys.argv[1:])
