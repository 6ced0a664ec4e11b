#include "core/fail.hpp"
#include "gpu/kernels/gemm/schedules.hpp"

namespace lanewise::gpu {
namespace {

using Kind = Tiling::Kind;

constexpr Index run_roundings = 256;
constexpr Index least_chunk_terms = 256;  // And a multiple of every step.
constexpr Index spare_registers = 28;     // For addresses, masks and the epilogue.

class Model {
public:
    Model(const Table& device, const Product& product) : device_(device), product_(product) {}

    [[nodiscard]] Index team_lanes(const Tiling& tiling) const {
        return tiling.kind == Kind::fma ? 1 : device_.sub_group_size;
    }

    [[nodiscard]] Index lanes(const Tiling& tiling) const {
        return tiling.teams[0] * tiling.teams[1] * team_lanes(tiling);
    }

    // Splits K as far as the sums' accuracy needs, and if `spread`, until the device is busy.
    void divide(Tiling& tiling, bool spread) const {
        const Index k = product_.k();
        const Index wanted = spread ? device_.compute_units / tiles(tiling) : 1;
        const Index chunks = std::max(std::min(wanted, k / least_chunk_terms),
                                      ceil_div(k, tiling.run * Sums::most_runs));
        const Index terms = chunks == 1 ? k : round_up(ceil_div(k, chunks), least_chunk_terms);
        tiling.chunks = ceil_div(k, terms);
        tiling.steps = ceil_div(terms, tiling.k);
        tiling.stages = static_cast<int>(std::min<Index>(tiling.stages, tiling.steps + 1));
    }

    [[nodiscard]] bool fits(const Tiling& tiling) const {
        return lanes(tiling) <= full_lanes() && lanes(tiling) >= device_.sub_group_size &&
               shared_bytes(tiling) <= device_.shared_bytes;
    }

    // In multiply-adds of one compute unit.
    [[nodiscard]] double cost(const Tiling& tiling) const {
        // What an element costs on its way into a work-group, and into a team's registers.
        const double fetch = tiling.kind == Kind::fma ? 8 : 24;
        const double load = tiling.kind == Kind::fma ? 1 : 12;
        const double area = real(tiling.size(0) * tiling.size(1));
        const double fetches = fetch * real(tiling.size(0) + tiling.size(1));
        const double loads = load / real(tiling.team[0]) + load / real(tiling.team[1]);
        const double term = std::max(area * (1 + loads) + fetches, 3 * fetches);  // Or L2 limits.

        // A barrier costs some terms, and so do filling the pipeline and storing the tile. A second
        // group on the compute unit hides half of that.
        const Index waves = ceil_div(tiles(tiling) * tiling.chunks, device_.compute_units);
        const Index used = registers(tiling);
        const Index residents =
            std::max<Index>(std::min({waves, device_.shared_bytes / shared_bytes(tiling),
                                      full_lanes() * device_.registers / used / lanes(tiling)}),
                            1);
        const double pauses = (2 * real(tiling.steps) + 8 * fetch) / (residents > 1 ? 2 : 1);
        const double terms = real(tiling.steps * tiling.k) + pauses;
        const double idleness =
            1 + 0.2 * real(full_lanes()) / real(std::min(full_lanes(), residents * lanes(tiling)));
        const double spills = real(1 + std::max<Index>(used - device_.registers, 0));

        // The sums of chunks go to memory and back, in a kernel that takes time to start.
        const double gathering = tiling.chunks > 1 ? fetch * (12 * real(waves) * area + 1e5) : 0;
        return real(waves) * terms * term * idleness * spills + gathering;
    }

private:
    // What a compute unit holds if each lane uses all its registers. NVIDIA's have 2^16 of those.
    [[nodiscard]] Index full_lanes() const {
        const bool cuda = device_.language == Table::Language::cuda;
        return std::min(device_.max_group_size, cuda ? 256 : 512);
    }

    [[nodiscard]] Index shared_bytes(const Tiling& tiling) const {
        constexpr Index gaps = 128;
        const Index edges = tiling.size(0) + tiling.size(1);
        const Index term = tiling.kind == Kind::fma ? 4 * (edges + 8) : 2 * edges;
        return gaps + (tiling.kind == Kind::direct ? 0 : tiling.stages * tiling.k * term);
    }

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
    const auto consider = [&](Tiling candidate, bool spread) {
        model.divide(candidate, spread);
        if (model.fits(candidate) && (!best || model.cost(candidate) < model.cost(*best)))
            best = candidate;
    };
    for (const Shape& team : fma ? shapes({8, 4}) : shapes({32, 64, 16, 8})) {
        if (!fma && (team[0] < device.matrix->m || team[1] < device.matrix->n)) continue;
        tiling.team = team;
        for (const Shape& teams : shapes({1, 2, 4, 8, 16})) {
            tiling.teams = teams;
            for (const auto& pipeline : pipelines) {
                std::tie(tiling.k, tiling.stages) = pipeline;
                consider(tiling, false);
                if (!product.independent_rows) consider(tiling, true);
            }
        }
    }
    if (!best)
        unsupported(product.name, "{} has too little shared memory for any tile", device.name);
    return *best;
}

}  // namespace lanewise::gpu
