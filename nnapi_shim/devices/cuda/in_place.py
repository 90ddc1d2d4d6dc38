"""Updates in place. One is emitted as a copy and then a write to part of it, as on the CPU."""

from collections.abc import Iterable, Sequence

from nnapi_shim._enums import Space
from nnapi_shim.plan.buffers import Buffer, Ref
from nnapi_shim.plan.gpu_steps import Launch, NodeLaunches


class Coalescing:
    """Drops each copy that is the last use of its source and the first of its target."""

    def __init__(self, body: Sequence[NodeLaunches], results: Iterable[Ref]) -> None:
        launches = [launch for node in body for launch in node.launches]
        uses = [(ref.buffer, launch) for launch in launches for ref in launch.args if ref]
        first, last = dict(reversed(uses)), dict(uses)
        kept = {ref.buffer for ref in results}
        self._merged: dict[Buffer, Buffer] = {}
        for launch in (each for each in launches if each.copies_whole):
            source, target = (ref.buffer for ref in launch.args if ref)
            is_dead = source.space == Space.ARENA and source not in kept and last[source] is launch
            if is_dead and first[target] is launch:
                self._merged[target] = self._merged.get(source, source)

    def ref(self, ref: Ref) -> Ref:
        return Ref(self._merged[ref.buffer], ref.offset) if ref.buffer in self._merged else ref

    def body(self, body: Sequence[NodeLaunches]) -> Sequence[NodeLaunches]:
        if not self._merged:
            return body
        nodes = (node._replace(launches=self._launches(node.launches)) for node in body)
        return [node for node in nodes if node.launches]

    def _launches(self, launches: Sequence[Launch]) -> list[Launch]:
        moved = (x._replace(args=tuple(ref and self.ref(ref) for ref in x.args)) for x in launches)
        return [x for x in moved if not (x.copies_whole and x.args[0] == x.args[1])]
