"""GSM8K: the 1,319 word problems of its test set."""

from collections.abc import Sequence
from pathlib import Path

from agentcompass_qa import QuestionBenchmark, Quiz
from agentcompass_tables import OfficialSetParams

__all__ = ["Gsm8k"]


class Gsm8k(QuestionBenchmark):
    params: OfficialSetParams

    quiz = Quiz(
        template="Solve this problem step by step.\n\n{question}\n\n"
        'End your reply with a line of the form "Answer: <number>".',
        grader="number",
        answer_pattern=r"#### *(.+)",
    )

    def files(self, data_dir: Path) -> Sequence[Path]:
        return self.params.files("openai/gsm8k", "main/test-*.parquet", data_dir)
