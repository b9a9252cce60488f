"""The junction's three levels: their lanes, and the routes along them."""

from collections.abc import Iterator
from typing import NamedTuple

Cell = tuple[int, int]  # row, column
Route = list[Cell]


class Level(NamedTuple):
    side: int  # cells along the grid
    roads: tuple[int, ...]  # the first row, and column, of each road
    two_way: bool
    cars: int  # the most at once
    steps: int
    arrival_chance: float  # at each entry, in each step

    def routes(self) -> list[list[Route]]:
        """For each entry. Traffic keeps to the right."""
        along, lanes = range(self.side), []
        for road in self.roads:
            down, east = [(i, road) for i in along], [(road + self.two_way, i) for i in along]
            up, west = [(i, road + 1) for i in along[::-1]], [(road, i) for i in along[::-1]]
            lanes += [down, east, up, west] if self.two_way else [down, east]
        return [[lane, *_turns(lane, lanes)] if self.two_way else [lane] for lane in lanes]


LEVELS = {
    "easy": Level(7, (3,), False, cars=5, steps=20, arrival_chance=0.3),
    "medium": Level(14, (6,), True, cars=10, steps=40, arrival_chance=0.2),
    "hard": Level(18, (4, 12), True, cars=20, steps=80, arrival_chance=0.05),
}


def _turns(lane: Route, lanes: list[Route]) -> Iterator[Route]:
    """A car turns at one junction or, having turned at its first, at the next one too."""
    for number, (start, onward) in enumerate(_crossings(lane, lanes)):
        yield start + onward
        if number < 2:  # a junction has two lanes to turn into
            for middle, end in _crossings(onward, lanes):
                if len(middle) > 1:  # else it is the same junction
                    yield start + middle + end


def _crossings(route: Route, lanes: list[Route]) -> Iterator[tuple[Route, Route]]:
    """For each lane that crosses a straight route: the route up to it, and the lane from there."""
    for index, cell in enumerate(route):
        for lane in lanes:
            if cell in lane and route[-1] != lane[-1]:
                yield route[:index], lane[lane.index(cell) :]
