"""`rulegen backtest`."""

import json
from dataclasses import asdict

import click

from rulegen.cli import options
from rulegen.cli.exit_codes import FAILED_GATE
from rulegen.cli.progress import progress_bars
from rulegen.cli.rule_options import skip_unsupported_option, warn
from rulegen.data.options import ReadOptions


@click.command("backtest", short_help="Count what Sigma rules hit in your events.")
@click.argument("rules")
@click.argument("data", nargs=-1, required=True)
@click.option("--label", metavar="FIELD", help="The field that says which events are attacks.")
@click.option("--benign", metavar="VALUE", multiple=True, help="A label that means benign. May be repeated.")
@click.option("--weight", metavar="FIELD", help="The field that says how many cases each row stands for.")
@click.option("--incidents", metavar="FILE", help="In place of labels: a table of entity, start, end and name.")
@click.option(
    "--by",
    metavar="FIELD",
    multiple=True,
    callback=options.comma_lists,
    help="The entity of alerts and windows. May be repeated.",
)
@click.option("--window", metavar="SPAN", help="Make each entity's windows of this length the cases, such as 10m.")
@click.option("--suppress", metavar="SPAN", help="How long an alert silences its rule and entity. [default: 1h]")
@click.option("--hits", metavar="FILE", help="Write the events that are hit: .csv, .tsv, .jsonl or .parquet.")
@click.option(
    "--fail-over", metavar="FIGURE=LIMIT", multiple=True, help="Exit 1 above it: fpr=0.001, alerts-per-day=5."
)
@click.option("--fail-under", metavar="FIGURE=LIMIT", multiple=True, help="Exit 1 below it: recall=0.9, hits=1.")
@click.option("--local", is_flag=True, help="Read a SIEM's events and count here, which also counts alerts.")
@click.option("--compare-local", is_flag=True, help="Compare a SIEM's hits with local ones. Exit 1 if any differ.")
@skip_unsupported_option
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@options.read_options
def command(
    rules: str,
    data: tuple[str, ...],
    label: str | None,
    benign: tuple[str, ...],
    weight: str | None,
    incidents: str | None,
    by: list[str],
    window: str | None,
    suppress: str | None,
    hits: str | None,
    fail_over: tuple[str, ...],
    fail_under: tuple[str, ...],
    local: bool,
    compare_local: bool,
    skip_unsupported: bool,
    as_json: bool,
    read_options: ReadOptions,
) -> int:
    """Run RULES (a pack, a Sigma file or a folder of them) over DATA (files, folders, - or siem://PROFILE/INDEX).

    Every rule sees every event: a rule's logsource selects no events, and only says whose field names it uses.
    """
    from rulegen.report.backtest_text import backtest_text
    from rulegen.rules.backtest import backtest
    from rulegen.rules.gates import Gate

    gates = [*(Gate.parse("over", text) for text in fail_over), *(Gate.parse("under", text) for text in fail_under)]
    with progress_bars() as progress:
        comparison = None
        if compare_local:
            from rulegen.siem.counting import compare

            comparison = compare.compare_local(
                rules, data, skip_unsupported=skip_unsupported, options=read_options, progress=progress
            )
        result = backtest(
            rules,
            data,
            label=label,
            benign=benign,
            weight=weight,
            incidents=incidents,
            by=by,
            window=window,
            suppress=suppress,
            hits=hits,
            gates=gates,
            skip_unsupported=skip_unsupported,
            local=local,
            options=read_options,
            progress=progress,
        )
    warn(result.warnings, result.skipped, result.notes)
    document, text = result.as_dict(), backtest_text(result)
    if comparison:
        from rulegen.report.comparison_text import comparison_text

        warn((), comparison.skipped)
        document["comparison"] = {"agrees": comparison.agrees, **asdict(comparison)}
        text += f"\n\n{comparison_text(comparison)}"
    click.echo(json.dumps(document, indent=2) if as_json else text)
    return 0 if result.passed and (comparison is None or comparison.agrees) else FAILED_GATE
