"""An invented corpus. Odd speakers give the colour, and even ones do not."""

import json

COLOURS, KINDS = ("pink", "teal", "gold"), ("ball", "kite", "drum")


def records(speakers=6):
    for speaker in range(speakers):
        for scene, (colour, kind) in enumerate(zip(COLOURS, KINDS, strict=True)):
            target = [f"colour:{colour}", f"type:{kind}"]
            yield {
                "id": f"s{speaker}t{scene}",
                "target": target,
                "description": target[1 - speaker % 2 :],
                "distractors": [[f"colour:{colour}", f"type:{KINDS[scene - 1]}"]],
            }


def write_jsonl(path, lines):
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    return path


def as_xml(record, targets=1):
    def attributes(names):
        return "".join('<ATTRIBUTE NAME="{}" VALUE="{}"/>'.format(*a.split(":")) for a in names)

    entities = [("distractor", other) for other in record["distractors"]]
    entities += [("target", record["target"])] * targets
    domain = "".join(f'<ENTITY TYPE="{role}">{attributes(a)}</ENTITY>' for role, a in entities)
    first, *rest = record["description"]
    return (
        f'<?xml version="1.0" encoding="UTF-8"?>\n<TRIAL ID="{record["id"]}">'
        f"<DOMAIN>{domain}</DOMAIN><STRING-DESCRIPTION>that one</STRING-DESCRIPTION>"
        f"<DESCRIPTION>{attributes(record['target'])}</DESCRIPTION><ATTRIBUTE-SET>"
        f'<META-ATTRIBUTE NAME="x">{attributes([first])}</META-ATTRIBUTE>{attributes(rest)}'
        "</ATTRIBUTE-SET></TRIAL>"
    )
