"""The simulator's speed-up beside that of real ranks which wait out the modelled costs."""

import json

from harness import FARM, Options, run_command, table

MACHINES = (
    "--topology t800-helios",
    "--topology t800-occam",
    "--topology t800-helios --workers 5 --overhead 4ms",
)


def run(options: Options) -> None:
    rows = []
    for flags in MACHINES[:1] if options.quick else MACHINES:
        command = [*FARM, "run", "--emulate", "0.03", "--json", *flags.split()]
        answer = json.loads(run_command(command).output)
        modelled, emulated = answer["model"]["speedup"], answer["emulated"]["speedup"]
        rows.append(
            {
                "flags": flags,
                "modelled speed-up": f"{modelled:.3f}",
                "emulated": f"{emulated:.3f}",
                "difference": f"{emulated / modelled - 1:+.2%}",
                "farm, wall s": answer["emulated"]["farm_s"],
                "baseline, wall s": answer["emulated"]["baseline_s"],
            }
        )
    table("farm run --emulate 0.03", rows)
