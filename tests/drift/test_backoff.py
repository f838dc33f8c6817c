from reconciler.drift.healer import Fights

THEME = ("settings", "theme")


def heals_of(fights, moments):
    """At each moment the value has been undone; these are the ones at which it is healed."""
    healed = []
    for now in moments:
        if not fights.resting([THEME], now):
            fights.healed([THEME], now)
            healed.append(now)
    return healed


def test_the_rest_doubles_up_to_an_hour():
    assert heals_of(Fights(), range(15_000)) == [0, 1, 2, 33, 94, 215, 456, 937, 1898, 3819, 7420, 11021, 14622]


def test_occasional_edits_are_no_fight():
    assert heals_of(Fights(), range(0, 1000, 25)) == list(range(0, 1000, 25))


def test_a_fight_that_has_ended_is_forgotten():
    assert heals_of(Fights(), [0, 1, 2, 3, 33, 200, 201, 202, 203]) == [0, 1, 2, 33, 200, 201, 202]
