"""The one machine: named groups of units, and blocks of weights between them."""

from bmjax.machine.layout import Group as Group
from bmjax.machine.layout import Layout as Layout
from bmjax.machine.layout import Link as Link
from bmjax.machine.pytree import Machine as Machine
from bmjax.machine.pytree import NamedArrays as NamedArrays
from bmjax.machine.pytree import Params as Params
from bmjax.machine.pytree import blank as blank
from bmjax.machine.sparse import Matrix as Matrix
from bmjax.machine.sparse import matmul as matmul
from bmjax.machine.weight_blocks import blocks as blocks
from bmjax.machine.weight_blocks import couplings as couplings
from bmjax.machine.weight_blocks import entries as entries
from bmjax.machine.weight_blocks import join as join
from bmjax.machine.weight_blocks import on_links as on_links
from bmjax.machine.weight_blocks import outer_product as outer_product
from bmjax.machine.weight_blocks import parameter_count as parameter_count
from bmjax.machine.weight_blocks import restrict as restrict
from bmjax.machine.weight_blocks import split as split
from bmjax.machine.weight_blocks import weighted_sums as weighted_sums
from bmjax.machine.weight_blocks import with_biases as with_biases
