"""Settling whose lab results are, and erasing a patient."""

from datetime import datetime
from typing import Annotated

import typer

from liverd.daemon.base.terminal import printable
from liverd.daemon.cli.confirming import DryRunOption, YesOption, confirm
from liverd.daemon.cli.options import ConfigOption, JsonOption, open_site
from liverd.daemon.cli.output import print_rows

app = typer.Typer()
held_app = typer.Typer()
app.add_typer(
    held_app, name="patients", help="See and settle lab results whose patient is in doubt.", no_args_is_help=True
)

IssuerOption = Annotated[str | None, typer.Option(help="Needed where two issuers use the id.")]
BirthOption = Annotated[
    datetime | None,
    typer.Option(formats=["%Y-%m-%d", "%Y%m%d"], metavar="YYYY-MM-DD", help="Needed where two people have had the id."),
]


@held_app.command()
def held(
    limit: Annotated[int, typer.Option(min=1, help="Show this many patients.")] = 100,
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """List the lab results that are held because they may be someone else's."""
    from liverd.daemon.labs.held_results import cause_of, patients_in_doubt
    from liverd.daemon.store.audit import saw, shell_user

    with open_site(config) as (settings, database):
        with database.read() as connection:
            patients = patients_in_doubt(connection, settings, limit)
        with database.write() as connection:
            saw(connection, shell_user(), "list", (("held results", *patient.identity) for patient in patients))
    rows = [
        {"patient_id": patient.identity[0], "issuer": patient.identity[1], "name": patient.name, "birth": patient.birth}
        | {"key": found.doubt, "results": found.count, "newest": found.newest_day, "their_name": found.name}
        | {"cause": cause_of(found)}
        for patient in patients
        for found in patient.held
    ]
    print_rows(rows, as_json)


@held_app.command()
def settle(
    patient_id: str,
    key: Annotated[str, typer.Argument(help="As `liverd patients held` gives it: a birth date, or a move.")],
    theirs: Annotated[bool, typer.Option("--theirs/--not-theirs", help="Whether the results are this patient's.")],
    issuer: IssuerOption = None,
    yes: YesOption = False,
    config: ConfigOption = None,
) -> None:
    """Say whether held results are the patient's. A later decision replaces an earlier one."""
    from liverd.daemon.labs import held_results
    from liverd.daemon.store.audit import record, shell_user

    key = key if key.startswith("move") else key.replace("-", "")
    with open_site(config) as (settings, database):
        with database.write() as connection:
            patient = held_results.one_patient(connection, settings, patient_id, issuer)
            record(connection, shell_user(), "list", "held results", *patient.identity)
        who = printable(f"{patient.name.replace('^', ' ')}, born {patient.birth or 'unknown'}")
        confirm(f"Are the results under {printable(key)} {'' if theirs else 'not '}those of {who}?", yes)
        with database.write() as connection:
            held_results.settle(connection, patient, key, theirs, shell_user())
    print("Settled. The patient's scores will follow.")


@app.command()
def erase(
    patient_id: str,
    issuer: IssuerOption = None,
    birth_date: BirthOption = None,
    exam: Annotated[int | None, typer.Option(help="One of their exams, where nothing else tells two apart.")] = None,
    drop_corrections: Annotated[
        bool, typer.Option("--drop-corrections", help="Erase even if a correction has not been delivered.")
    ] = False,
    dry_run: DryRunOption = False,
    yes: YesOption = False,
    config: ConfigOption = None,
) -> None:
    """Remove everything that liverd holds about one patient. It shows whose data that is, and asks."""
    from liverd.daemon.store.audit import saw, shell_user
    from liverd.daemon.upkeep.erasure import erase_patient, prepare_erasure, sweep
    from liverd.daemon.upkeep.erasure_plan import NothingHeld, Wanted, preview

    wanted = Wanted(patient_id, issuer, f"{birth_date:%Y%m%d}" if birth_date else None, exam)
    with open_site(config) as (settings, database):
        try:
            plan = prepare_erasure(settings, database, wanted)
        except NothingHeld as error:
            # An earlier run may have been killed after it had removed the rows.
            raise NothingHeld(
                " ".join([str(error), *([] if dry_run else sweep(settings, database, {patient_id}))])
            ) from None
        with database.read() as connection:
            lines = list(preview(connection, plan))
        with database.write() as connection:
            saw(
                connection,
                shell_user(),
                "list",
                (("", *each.details.identity) for each in (plan.patient, *plan.others)),
            )
        print("\n".join(lines))
        if dry_run:
            return
        confirm("Erase them for good?", yes)
        erased = erase_patient(settings, database, wanted, plan, drop_corrections)
        remaining = sweep(settings, database, plan.ids)
    print(f"Erased {erased.exams} exams and {erased.messages} lab messages.")
    print("\n".join([*remaining, "Finished backups, exports, trained models and the destinations are not touched."]))
