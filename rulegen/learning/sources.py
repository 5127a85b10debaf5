"""Refuses sources of labels that do not go together."""

from rulegen.core.errors import BadInput
from rulegen.data.read import Data
from rulegen.learning.settings import Settings


def check_sources(
    settings: Settings,
    data: Data | None,
    incidents: Data | None,
    attack: Data | None,
    baseline: Data | None,
    more: dict[str, Data | None],
) -> None:
    if attack is None and baseline is None:
        if data is None:
            raise BadInput("No data was given. Name DATA, or give --attack DATA and --baseline DATA.")
        if (settings.label is None) == (incidents is None):
            raise BadInput(
                "Say where the labels come from: either --label FIELD or --incidents FILE. "
                "With neither, give --attack DATA and --baseline DATA."
            )
        return
    if attack is None or baseline is None:
        raise BadInput("--attack and --baseline go together: captures of the attack, and logs without it.")
    if data is not None:
        raise BadInput("Each file needs its own --attack or --baseline in front. Repeat the option, or name a folder.")
    others = ("label", "benign", "weight", "by", "derive", "compare", "max_alerts_per_day", "split")
    given = [f"--{name.replace('_', '-')}" for name in others if getattr(settings, name) != getattr(Settings, name)]
    given += [option for option, value in {"--incidents": incidents, **more}.items() if value is not None]
    if given:
        raise BadInput(f"{given[0]} is for labelled events, and does not go with --attack. Leave it out.")
