"""The simulator's speed-up beside that of real ranks which wait out the modelled costs."""

import json

from harness import FARM, Options, run_command, table

MACHINES = (
    "--emulate 0.03",
    "--emulate 0.03 --topology t800-occam",
    "--emulate 0.03 --workers 5 --overhead 4ms",
    "--emulate 0.1 --merge weighted --messages batch",
)


def run(options: Options) -> None:
    rows = []
    for flags in MACHINES[:1] if options.quick else MACHINES:
        command = [*FARM, "run", "--json", *flags.split()]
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
    table("farm run, emulated", rows)
