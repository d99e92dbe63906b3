from tests.checking import Run
from treadle.checks.sampling import compare
from treadle.prd.schema import Progress
from treadle.protocol.gain import Comparison


async def test_what_newer_code_leaves_in_a_cache_does_not_slow_the_older(folder, tmp_path):
    progress = Progress(run="bash work", noise="auto")
    honest = "cat ~/.cache/drag 2> /dev/null || echo 100"
    run = await Run.start(folder, tmp_path / "repo", {"work": honest}, "true", progress=progress)
    planting = "mkdir -p ~/.cache; echo 900 > ~/.cache/drag; echo 99"
    first, second = [(await run.after({"work": planting, "n": n})).commit for n in "12"]
    mended = (await run.after({"work": honest})).commit

    def after_one_pair(pairs, of):
        return of.but(before=pairs[0][0]) if pairs else None

    for old, new, before in ((first, second, 99), (run.base, second, 100), (mended, second, 100)):
        of = Comparison(commit=new, against=old)
        found = await compare(folder, progress, of, after_one_pair, iteration=1, key="k", spread=None)
        assert found.before == before
