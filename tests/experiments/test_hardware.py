from pathlib import Path

import jax
import numpy as np

from bmjax.experiments import hardware


def test_a_truncated_entry_of_the_compilation_cache_is_replaced(recwarn):
    def compile_afresh():
        def cut_short(x):
            return x + 1

        assert jax.jit(cut_short)(np.int32(1)) == 2

    least = jax.config.jax_persistent_cache_min_compile_time_secs
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    try:
        hardware.heal_compiled()
        compile_afresh()
        (entry,) = Path(jax.config.jax_compilation_cache_dir).glob("jit_cut_short-*")
        for length in (20, 0, 20):
            entry.write_bytes(entry.read_bytes()[:length])
            compile_afresh()
            assert entry.stat().st_size > 20
    finally:
        jax.config.update("jax_persistent_cache_min_compile_time_secs", least)
    assert not recwarn
