"""What one recorder builds or snapshots, the others must be able to start from."""

from e2b import Sandbox, Template


def test_a_template_starts_on_every_recorder(tmp_path):
    (tmp_path / "note").write_text("copied")
    template = Template(file_context_path=tmp_path).from_base_image().copy("note", "note").run_cmd("echo built > made")
    Template.build(template, "shared-template")
    boxes = [Sandbox.create("shared-template") for _ in range(4)]
    assert [box.commands.run("cat made note").stdout for box in boxes] == ["built\ncopied"] * 4
    listed = [box.sandbox_id for box in Sandbox.list().next_items()]
    assert all(box.sandbox_id in listed for box in boxes)
    assert all(box.kill() for box in boxes)


def test_a_snapshot_starts_on_every_recorder():
    first = Sandbox.create()
    job = first.commands.run("sleep 600", background=True)
    snapshot = first.create_snapshot()
    boxes = [Sandbox.create(snapshot.snapshot_id) for _ in range(3)]
    assert [[process.pid for process in box.commands.list()] for box in boxes] == [[job.pid]] * 3
    assert all(box.kill() for box in [first, *boxes])
