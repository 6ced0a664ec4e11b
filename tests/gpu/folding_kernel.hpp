#pragma once

#include "gpu/access/access.hpp"

namespace lanewise::test {

// Adds the four rows of a 4x256 src to dst, with the messages that no operator uses on every table:
// a prefetch and an atomic add.
inline gpu::Kernel folding_kernel(const gpu::Table& table) {
    const Tensor rows = Tensor::dense(f32, {4, 256});
    const Tensor sums = Tensor::dense(f32, {1, 256});
    gpu::Builder b({table, 16}, "fold", 4, 64);
    const gpu::View src{.buffer = b.argument(Role::src, rows),
                        .layout = rows.layout,
                        .shape = {1, 256},
                        .index = {b.group(), gpu::tile_column()}};
    const gpu::View dst{.buffer = b.argument(Role::dst, sums),
                        .layout = sums.layout,
                        .shape = {1, 256},
                        .index = {0, gpu::tile_column()}};
    prefetch(b, src);
    atomic_add(b, dst, load(b, src, {.cache = gpu::Cache::streaming}));
    return b.finish();
}

}  // namespace lanewise::test
