"""`python -m benchmarks.job_caller ID COUNT` starts a job, in a process that does nothing else."""

import asyncio
import sys

import perdure
from benchmarks.script import Job

INPUT_BYTES = 1000


async def main(id: str, count: int) -> None:
    prompt = Job().prompt(INPUT_BYTES)
    async with await perdure.connect() as client:
        await client.agent("bench").map((f"{prompt} {n}" for n in range(count)), id=id)


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1], int(sys.argv[2])))
