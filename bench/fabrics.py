"""Seeded fat trees and rail-optimised fabrics, and the mistakes that installers make in them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from random import Random

FACTORY = "MT4129 ConnectX7   Mellanox Technologies"


@dataclass(eq=False)
class Node:
    guid: int
    name: str
    tier: int  # 0 for an adapter.
    last_port: int = 0
    is_service: bool = False  # Management and storage, where no mistake is planted.


@dataclass(eq=False)
class Cable:
    lower: Node
    lower_port: int
    upper: Node
    upper_port: int
    rate: str = "4xHDR"
    is_touched: bool = False


@dataclass
class Fabric:
    has_rails: bool = False
    nodes: list[Node] = field(default_factory=list)
    cables: list[Cable] = field(default_factory=list)

    def add(self, name: str, tier: int, is_service: bool = False) -> Node:
        self.nodes.append(Node(0x1000 + len(self.nodes), name, tier, is_service=is_service))
        return self.nodes[-1]

    def connect(self, lower: Node, upper: Node, count: int = 1) -> None:
        for _ in range(count):
            self.cables.append(Cable(lower, next_port(lower), upper, next_port(upper)))

    def tier(self, tier: int) -> list[Node]:
        return [node for node in self.nodes if node.tier == tier and not node.is_service]

    def shuffle_ports(self, random: Random) -> None:
        """As where nobody cared which port a cable went into."""
        orders = {node: random.sample(range(1, node.last_port + 1), node.last_port) for node in self.nodes}
        for cable in self.cables:
            cable.lower_port = orders[cable.lower][cable.lower_port - 1]
            cable.upper_port = orders[cable.upper][cable.upper_port - 1]

    def topology(self) -> str:
        """In the layout of ibnetdiscover."""
        lines: dict[Node, list[str]] = {}
        for cable in self.cables:
            ends = [(cable.lower, cable.lower_port), (cable.upper, cable.upper_port)]
            for (node, port), (peer, peer_port) in (ends, ends[::-1]):
                line = f'[{port}]\t"{key(peer)}"[{peer_port}]\t\t# "{peer.name}" lid {peer.guid} {cable.rate}\n'
                lines.setdefault(node, []).append(line)
        text = []
        for node, ports in lines.items():
            kind = f"Switch\t{node.last_port + 4}" if node.tier else "Ca\t1"
            text += [f'\n{kind} "{key(node)}"\t\t# "{node.name}"\n', *ports]
        return "".join(text)


def key(node: Node) -> str:
    return f"{'S' if node.tier else 'H'}-{node.guid:016x}"


def next_port(node: Node) -> int:
    node.last_port += 1
    return node.last_port


def add_groups(fabric: Fabric, random: Random, groups: int, rails: int, hosts: int) -> list[list[Node]]:
    """The leaves of each group. The last group may be half filled."""
    leaves = []
    for group in range(groups):
        leaves.append([fabric.add(f"leaf{group:02}-{rail}", 1) for rail in range(rails)])
        is_half_filled = group == groups - 1 and group > 0 and random.random() < 0.4
        for host in range(max(hosts // 2, 3) if is_half_filled else hosts):
            for rail, leaf in enumerate(leaves[-1]):
                fabric.connect(fabric.add(f"gpu{group * hosts + host + 1:04} mlx5_{rail}", 0), leaf)
    fabric.has_rails = rails > 1
    return leaves


def two_tiers(random: Random, rails: int) -> Fabric:
    fabric = Fabric()
    groups = random.randint(2, 6) if rails > 1 else random.randint(4, 32)
    spine_count, parallel = random.randint(2, 12), random.choice([1, 1, 2, 2, 3, 4])
    leaves = add_groups(fabric, random, groups, rails, min(32, max(4, spine_count * parallel)))
    spines = [fabric.add(f"spine{number:02}", 2) for number in range(spine_count)]
    for leaf in (leaf for group in leaves for leaf in group):
        for spine in spines:
            fabric.connect(leaf, spine, parallel)
    return fabric


def three_tiers(random: Random, rails: int) -> Fabric:
    """With rails, each rail has spines of its own in each pod."""
    fabric = Fabric()
    half, pods = random.randint(3, 8), random.randint(2, 4) if rails > 1 else random.randint(3, 8)
    leaves = add_groups(fabric, random, pods * half, rails, max(half, 4) if rails > 1 else half)
    cores = [[fabric.add(f"core{row}-{number}", 3) for number in range(half)] for row in range(half)]
    for pod in range(pods):
        for rail in range(rails):
            for row in range(half):
                spine = fabric.add(f"spine{pod}-{rail}-{row}", 2)
                for group in leaves[pod * half : (pod + 1) * half]:
                    fabric.connect(group[rail], spine)
                for core in cores[row]:
                    fabric.connect(spine, core)
    return fabric


def add_services(fabric: Fabric, random: Random) -> None:
    spines = fabric.tier(2)
    if random.random() < 0.5:
        leaf = fabric.add("mgmt-leaf", 1, is_service=True)
        for name in ["ufm1", "login1"]:
            fabric.connect(fabric.add(f"{name} mlx5_0", 0, is_service=True), leaf)
        for spine in random.sample(spines, 2):
            fabric.connect(leaf, spine)
    if random.random() < 0.3:
        fabric.connect(fabric.add("sm1 mlx5_0", 0, is_service=True), random.choice(fabric.tier(2) + fabric.tier(3)))
    if random.random() < 0.3:
        for number in range(2):
            for adapter, leaf in enumerate(random.sample(fabric.tier(1), 2)):
                fabric.connect(fabric.add(f"store{number} mlx5_{adapter}", 0, is_service=True), leaf)


def sound_fabric(random: Random) -> Fabric:
    rails = random.choice([1, 1, 1, 2, 4, 8])
    fabric = random.choice([two_tiers, three_tiers])(random, rails)
    add_services(fabric, random)
    if random.random() < 0.25:
        fabric.shuffle_ports(random)
    return fabric


@dataclass
class Planted:
    """A finding of one of `rules` must name one of `nodes`."""

    rules: set[str]
    nodes: list[Node]


class Installer:
    """Each method makes one mistake, or raises IndexError where the fabric has no room for it."""

    def __init__(self, fabric: Fabric, random: Random) -> None:
        self.fabric, self.random = fabric, random

    def cable(self, fits: Callable[[Cable], bool]) -> Cable:
        free = [cable for cable in self.fabric.cables if not cable.is_touched and not cable.lower.is_service]
        cable = self.random.choice([cable for cable in free if fits(cable)])
        cable.is_touched = True
        return cable

    def uplink(self) -> Cable:
        return self.cable(lambda cable: cable.lower.tier > 0)

    def rail_cable(self) -> Cable:
        return self.cable(lambda cable: cable.lower.tier == 0 and self.fabric.has_rails)

    def other(self, node: Node) -> Node:
        return self.random.choice([other for other in self.fabric.tier(node.tier) if other is not node])

    def replug(self, cable: Cable, upper: Node) -> None:
        cable.upper, cable.upper_port = upper, next_port(upper)

    def swap(self, one: Cable, other: Cable) -> Planted:
        one.upper, other.upper = other.upper, one.upper
        one.upper_port, other.upper_port = other.upper_port, one.upper_port
        return Planted({"cables-swapped"}, [one.lower, other.lower])

    def missing_uplink(self) -> Planted:
        cable = self.uplink()
        self.fabric.cables.remove(cable)
        return Planted({"uplink-missing"}, [cable.lower])

    def uplink_to_another_spine(self) -> Planted:
        cable = self.uplink()
        self.replug(cable, self.other(cable.upper))
        return Planted({"cable-misplaced"}, [cable.lower])

    def swapped_uplinks(self) -> Planted:
        one = self.uplink()
        return self.swap(
            one,
            self.cable(
                lambda cable: cable.lower.tier == one.lower.tier
                and cable.lower is not one.lower
                and cable.upper is not one.upper
            ),
        )

    def link_within_a_tier(self) -> Planted:
        cable = self.uplink()
        if self.random.random() < 0.5:
            self.replug(cable, self.other(cable.lower))
            return Planted({"link-within-tier"}, [cable.lower])
        self.fabric.connect(cable.upper, self.other(cable.upper))
        self.fabric.cables[-1].is_touched = True
        return Planted({"link-within-tier"}, [cable.upper])

    def loopback(self) -> Planted:
        switch = self.random.choice(self.fabric.tier(1) + self.fabric.tier(2))
        self.fabric.connect(switch, switch)
        self.fabric.cables[-1].is_touched = True
        return Planted({"loopback"}, [switch])

    def slow_link(self) -> Planted:
        cable = self.cable(lambda _: True)
        cable.rate = self.random.choice(["4xEDR", "2xHDR", "1xHDR", "4xSDR"])
        return Planted({"link-slow"}, [cable.lower])

    def wrong_rail(self) -> Planted:
        cable = self.rail_cable()
        self.replug(cable, self.other(cable.upper))
        return Planted({"wrong-rail"}, [cable.lower])

    def swapped_rails(self) -> Planted:
        one = self.rail_cable()
        host = one.lower.name.split()[0]
        return self.swap(one, self.cable(lambda cable: cable.lower.name.split()[0] == host))

    def swapped_hosts(self) -> Planted:
        one = self.rail_cable()
        return self.swap(one, self.cable(lambda cable: cable.lower.tier == 0 and cable.upper is not one.upper))

    def missing_adapter(self) -> Planted:
        cable = self.rail_cable()
        self.fabric.cables.remove(cable)
        return Planted({"host-short"}, [cable.upper])

    def factory_description(self) -> Planted:
        adapter = self.cable(lambda cable: cable.lower.tier == 0).lower
        adapter.name = FACTORY
        return Planted({"node-description"}, [adapter])

    def duplicate_description(self) -> Planted:
        one = self.cable(lambda cable: cable.lower.tier == 0).lower
        other = self.cable(lambda cable: cable.lower.name.split()[1:] == one.name.split()[1:]).lower
        other.name = one.name
        return Planted({"node-description"}, [other])


MISTAKES = [
    Installer.missing_uplink,
    Installer.uplink_to_another_spine,
    Installer.swapped_uplinks,
    Installer.link_within_a_tier,
    Installer.loopback,
    Installer.slow_link,
    Installer.wrong_rail,
    Installer.swapped_rails,
    Installer.swapped_hosts,
    Installer.missing_adapter,
    Installer.factory_description,
    Installer.duplicate_description,
]
