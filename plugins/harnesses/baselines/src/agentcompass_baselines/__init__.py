"""Two harnesses without a model. A sound task scores 1 with `oracle` and 0 with `noop`."""

from agentcompass.api import Brief, Chat, Environment, Harness, log, upload

__all__ = ["Noop", "Oracle"]


class Oracle(Harness):
    uses_model = False
    uses_solution = True

    async def run(self, brief: Brief, env: Environment, model: Chat) -> list[str]:
        assert brief.solution, "the plan refuses a task without a solution"
        await upload(env, brief.solution.files)
        result = await env.exec(brief.solution.script, merge_stderr=True)
        log.info("ran the solution", exit_code=result.exit_code, output=result.text)
        return [] if result.ok else ["solution_failed"]


class Noop(Harness):
    uses_model = False

    async def run(self, brief: Brief, env: Environment, model: Chat) -> None:
        """Leave the sandbox as its setup made it."""
