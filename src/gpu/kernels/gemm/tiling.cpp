#include "core/fail.hpp"
#include "gpu/kernels/gemm/schedules.hpp"

namespace lanewise::gpu {
namespace {

using Kind = Tiling::Kind;

constexpr Index run_roundings = 256;
constexpr Index least_chunk_terms = 256;  // And a multiple of every step.
constexpr Index spare_registers = 28;     // For addresses, masks and the epilogue.

double real(Index value) { return static_cast<double>(value); }

class Model {
public:
    Model(const Table& device, const Product& product) : device_(device), product_(product) {}

    [[nodiscard]] Index team_lanes(const Tiling& tiling) const {
        return tiling.kind == Kind::fma ? 1 : device_.sub_group_size;
    }

    [[nodiscard]] Index lanes(const Tiling& tiling) const {
        return tiling.teams[0] * tiling.teams[1] * team_lanes(tiling);
    }

    // Splits K where that keeps the sums accurate, or the device busy.
    void divide(Tiling& tiling) const {
        const Index k = product_.k();
        const Index wanted = product_.independent_rows ? 1 : device_.compute_units / tiles(tiling);
        const Index chunks = std::max(std::min(wanted, k / least_chunk_terms),
                                      ceil_div(k, tiling.run * Sums::most_runs));
        const Index terms = chunks == 1 ? k : round_up(ceil_div(k, chunks), least_chunk_terms);
        tiling.chunks = ceil_div(k, terms);
        tiling.steps = ceil_div(terms, tiling.k);
    }

    [[nodiscard]] bool fits(const Tiling& tiling) const {
        const Index element = tiling.kind == Kind::fma ? 4 : 2;
        const Index edges = tiling.size(0) + tiling.size(1) + (tiling.kind == Kind::fma ? 8 : 0);
        const Index shared =
            tiling.kind == Kind::direct ? 0 : tiling.stages * edges * tiling.k * element;
        return lanes(tiling) <= device_.max_group_size && lanes(tiling) >= device_.sub_group_size &&
               registers(tiling) <= device_.registers && shared + 128 <= device_.shared_bytes;
    }

    // In multiply-adds of one compute unit.
    [[nodiscard]] double cost(const Tiling& tiling) const {
        // What an element costs on its way into a work-group, and into a team's registers.
        const double fetch = tiling.kind == Kind::fma ? 8 : 24;
        const double load = tiling.kind == Kind::fma ? 1 : 12;
        const double area = real(tiling.size(0) * tiling.size(1));
        const double term = area * (1 + load / real(tiling.team[0]) + load / real(tiling.team[1])) +
                            fetch * real(tiling.size(0) + tiling.size(1));

        // A barrier costs some terms, and so do filling the pipeline and storing the tile.
        const double terms = real(tiling.steps) * (real(tiling.k) + 2) + 4 * fetch;
        const Index full = tiling.kind == Kind::direct ? 512 : 256;
        const double idleness = 1 + 0.1 * real(full) / real(lanes(tiling));
        const Index waves = ceil_div(tiles(tiling) * tiling.chunks, device_.compute_units);
        return real(waves) * terms * term * idleness;
    }

private:
    [[nodiscard]] Index tiles(const Tiling& tiling) const {
        return product_.batches * ceil_div(product_.m(), tiling.size(0)) *
               ceil_div(product_.n(), tiling.size(1));
    }

    [[nodiscard]] Index registers(const Tiling& tiling) const {
        const bool async = device_.has(MessageKind::async_copy);
        const Index edges = tiling.team[0] + tiling.team[1];
        const Index depth = tiling.kind == Kind::direct ? tiling.k : 16;
        const Index operands =
            tiling.kind == Kind::fma ? edges : edges * depth / 2 / team_lanes(tiling);
        const Index sums = tiling.team[0] * tiling.team[1] / team_lanes(tiling);
        Index count = spare_registers + operands * (async ? 2 : 1) +
                      sums * (tiling.steps * tiling.k > tiling.run ? 2 : 1);
        for (int dim = 0; dim < 2 && tiling.kind != Kind::direct; ++dim) {
            // A message in flight has an address, and registers unless it is an async copy.
            const Index element = bytes_of((dim == 0 ? product_.a : *product_.b).tensor.type);
            const Index bytes = ceil_div(tiling.size(dim) * tiling.k * element, lanes(tiling));
            const Index run = tiling.fits.at(dim).run_bytes;
            const bool lands = async && tiling.kind == Kind::staged && run >= 4;
            count += ceil_div(bytes, run) * (2 + (lands ? 0 : ceil_div(run, 4)));
        }
        return count;
    }

    const Table& device_;
    const Product& product_;
};

std::vector<Shape> shapes(std::initializer_list<Index> sizes) {
    std::vector<Shape> all;
    for (const Index rows : sizes) {
        for (const Index columns : sizes) all.push_back({rows, columns});
    }
    return all;
}

}  // namespace

std::string Tiling::to_string() const {
    const char* method = kind == Kind::fma      ? "FMAs through shared memory"
                         : kind == Kind::staged ? "matrix instructions through shared memory"
                                                : "matrix instructions on 2-D blocks";
    return text("{}, tiles of {}x{}x{}, {}x{} for each {}, {} stages", method, size(0), size(1), k,
                team[0], team[1], kind == Kind::fma ? "lane" : "sub-group", stages);
}

bool suits_matrix_instruction(const Table& device, const Product& product) {
    const DataType type = product.a.tensor.type;
    return device.matrix && (type == f16 || type == bf16) && product.b->tensor.type == type;
}

Tiling choose_tiling(const Table& device, const Product& product, const std::array<Fit, 2>& fits) {
    Tiling tiling{.run = run_roundings, .fits = fits};
    if (suits_matrix_instruction(device, product)) {
        tiling.kind = fits[0].blocks && fits[1].blocks ? Kind::direct : Kind::staged;
        tiling.run *= device.matrix->k;
    }
    const bool async = device.has(MessageKind::async_copy);
    const bool fma = tiling.kind == Kind::fma;

    // The terms of a step, and the stages.
    std::vector<std::pair<Index, int>> pipelines{{32, tiling.kind == Kind::direct ? 3 : 2}};
    if (async) pipelines = {{64, 3}, {32, 4}, {32, 3}, {32, 2}};
    if (fma) pipelines = {{16, 2}, {8, 2}};

    const Model model(device, product);
    std::optional<Tiling> best;
    for (const Shape& team : fma ? shapes({8, 4}) : shapes({64, 32, 16})) {
        for (const Shape& teams : shapes({1, 2, 4, 8, 16})) {
            for (const auto& [k, stages] : pipelines) {
                tiling.team = team;
                tiling.teams = teams;
                tiling.k = k;
                tiling.stages = stages;
                model.divide(tiling);
                // Registers are shared: at their limit, a compute unit holds so many lanes.
                const bool resident = model.lanes(tiling) <= (async || fma ? 256 : 512);
                if (resident && model.fits(tiling) &&
                    (!best || model.cost(tiling) < model.cost(*best))) {
                    best = tiling;
                }
            }
        }
    }
    if (!best)
        unsupported(product.name, "{} has too little shared memory for any tile", device.name);
    return *best;
}

}  // namespace lanewise::gpu
