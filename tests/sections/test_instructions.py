"""Instructions that are one marked block of a file."""


def test_an_absent_block_leaves_the_rest_of_its_file(machine):
    file = machine.put("AGENTS.md", "Mine.\n")
    instructions = {"agents": [{"content": "Ours."}], "block": True}
    machine.apply(instructions=instructions)
    machine.apply(instructions=instructions, ownership={"instructions/agents": "absent"})
    assert file.read_text() == "Mine.\n"


def test_a_block_with_stray_carriage_returns_settles(machine):
    machine.apply(instructions={"agents": [{"content": "a\r\r\nb\r"}], "block": True})
    assert b"\na\n\nb\n<!--" in (machine.agent / "AGENTS.md").read_bytes()
