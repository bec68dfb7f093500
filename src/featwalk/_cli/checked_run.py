"""What ``select`` and ``build`` share: save the result, assess it, and write the report."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import featwalk
from featwalk._cli import flags, outputs
from featwalk._cli.inputs import Data, Source
from featwalk._cli.terminal import Terminal
from featwalk._utils.checks import InputError, check_count

if TYPE_CHECKING:
    from featwalk import Assessment

DEFAULT_FOLDS = 5


@dataclass(frozen=True)
class CheckedRun:
    """The flags for the outputs and the assessment."""

    out: flags.Out = None
    report: flags.Report = None
    force: flags.Force = False
    as_json: flags.Json = False
    assess: Annotated[
        bool | None,
        Option(help="Check the result on rows that it never saw.", show_default="assess"),
    ] = None
    folds: Annotated[
        int | None, Option(help="The number of outer folds.", show_default=str(DEFAULT_FOLDS))
    ] = None

    def prepare(
        self, terminal: Terminal, inputs: Sequence[Path], checkpoint: Path | None, **more: Any
    ) -> None:
        """Check the flags before the work starts. ``more`` are the command's other outputs."""
        outputs.claim_outputs(
            terminal, inputs, self.force, checkpoint, out=self.out, report=self.report, **more
        )
        if self.report and self.assess is False:
            raise InputError("--report shows the assessment, so it cannot go with --no-assess.")
        if self.folds is not None:
            check_count("--folds", self.folds, 2)

    def finish(
        self,
        terminal: Terminal,
        command: str,
        fitted: Any,
        source: Source,
        data: Data,
        result: dict[str, Any],
        show: Callable[[], None],
    ) -> None:
        """``show`` prints what was fitted. Whatever is raised, the result is delivered."""
        try:
            self._save_early(result)
            show()
            if self.assess is not False and (assessment := self._assess(terminal, fitted, data)):
                from featwalk._cli.assessment import assessment_fields, print_assessment

                result.pop("warnings", None)  # The assessment has them.
                result["assessment"] = assessment_fields(assessment)
                print_assessment(terminal, assessment)
                if self.report:
                    line = outputs.command_to_repeat(command, source, result, self.report)
                    notes = outputs.notes_for_report(source, data)
                    assessment.to_html(self.report, command=line, notes=notes)
                    terminal.note(f"Wrote the report to {self.report}.")
        finally:
            outputs.deliver_result(terminal, self.out, result)

    def _save_early(self, result: dict[str, Any]) -> None:
        """Write the result now, so that a run that is killed in its assessment still leaves it.

        On a full disk the run goes on and prints its result. The last write reports the failure.
        """
        if self.out and outputs.is_replaceable(self.out):
            with suppress(InputError):
                outputs.write_result(self.out, result)

    def _assess(self, terminal: Terminal, fitted: Any, data: Data) -> "Assessment | None":
        """None if the assessment is impossible or out of time, unless a flag demands it."""
        is_demanded = bool(self.assess or self.report)
        if fitted.stop_reason_ == "max_time" and not is_demanded:
            terminal.note(
                "Not assessed, as time is up. With --assess, each fold gets the same limit."
            )
            return None
        how, title = "by nested cross-validation", "Outer folds"
        if outputs.was_sampled(fitted):
            how, title = "on rows that the selection never read", "Test set"
        try:
            terminal.note(f"Assessing {how} (--no-assess skips this).")
            with flags.explaining_errors_of(fitted.objective), terminal.progress(title):
                assessment = featwalk.assess(
                    fitted,
                    data.X,
                    data.y,
                    refit=False,
                    cv=self.folds or DEFAULT_FOLDS,
                    random_state=fitted.seed_,
                    **data.split,
                )
        except InputError as error:  # The result stands, though the table is too small for folds.
            if is_demanded:
                raise
            terminal.note(f"Not assessed: {error}")
            return None
        except KeyboardInterrupt:
            terminal.note(f"Ctrl-C ended the assessment. {way_to_resume(fitted)}")
            raise
        return replace(assessment, target=", ".join(data.reading.target_names))


def way_to_resume(fitted: Any) -> str:
    if fitted.checkpoint:
        return f"Run the same command again to resume from the checkpoint in {fitted.checkpoint}."
    return f"To repeat this run, add --seed {fitted.seed_}. --checkpoint FOLDER makes it resumable."
