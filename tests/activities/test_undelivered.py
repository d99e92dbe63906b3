import pytest

from tests.git.ready.test_ready import OWN, Shop
from tests.support import git, write_files
from treadle.activities.new_base import catch_up
from treadle.core.acceptance import looks_done
from treadle.git.remote import DeliveryFailed
from treadle.storage.files import save
from treadle.storage.frozen import frozen_run
from treadle.storage.handoffs import Handoffs

HOOK = """#!/bin/sh
read old new ref
git rev-list --objects $new --not --all | cut -d' ' -f1 | git cat-file --batch-check |
  awk '$2 == "blob" && $3 > 1000 { print "A file exceeds the size limit"; exit 1 }'
"""


async def test_a_lower_limit_takes_what_a_hook_refuses_out_of_the_undelivered_commits(folder, tmp_path):
    shop = await Shop().start(folder, tmp_path / "repo")
    await shop.work(0, {"delivered": "d" * 2000})
    delivered = shop.state.standing.head
    write_files(shop.repo, {".git/hooks/pre-receive": HOOK})
    for files in ({"b": "b", "lib": "l" * 2000, "gone": "g" * 2000}, {"c": "c", "gone": None}):
        with pytest.raises(DeliveryFailed, match=r"exceeds.*lower `max_file_size`"):
            await shop.work(1, files)
    state = shop.state.but(standing=shop.state.standing.but(delivered=delivered, accepted=True))
    assert await catch_up(folder, state) == (state, state.standing.head)

    frozen = frozen_run(folder)
    save(folder.prd, frozen.but(loaded=frozen.loaded.but(prd=frozen.prd.but(max_file_size=1000))))
    after, head = await catch_up(folder, state)
    assert await catch_up(folder, state) == (after, head), "a crash may repeat it"
    await shop.store.push(head)
    assert git(shop.repo, "diff", "--name-only", delivered, OWN).split() == ["b", "c"]
    assert git(shop.repo, "rev-parse", f"{OWN}~2") == delivered
    standing = after.standing
    assert standing.dropped == ("gone", "lib") and not (standing.accepted or looks_done(standing))
    assert "gone, lib (it is larger" in Handoffs(folder).handoff(standing.handoff).remarks[-1]
