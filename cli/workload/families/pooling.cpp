#include "lanewise/pooling.hpp"

#include <charconv>

#include "lanewise/local_response_norm.hpp"
#include "lanewise/resampling.hpp"
#include "workload/reading.hpp"

namespace lanewise::cli {
namespace {

float read_number(const Statement& line, std::string_view key, float absent) {
    if (!line.has(key)) return absent;
    const std::string_view word = line.text(key);
    float number = 0;
    const auto [stop, error] = std::from_chars(word.begin(), word.end(), number);
    if (error != std::errc{} || stop != word.end()) line.reject(key, "expected a number");
    return number;
}

// The operator with the line's layout and epilogue, or its gradient.
template <class Operator>
Problem in_direction(const Statement& line, Operator op) {
    read_result_layout(line, op);
    op.epilogue = read_epilogue(line, [&] { return plan(op).dst(); }, 1);
    if (read_direction(line) == Direction::forward) return Problem::of(op);
    Problem problem = Problem::of(SrcGradient<Operator>{.forward = op, .src_gradient = op.src});
    problem.forward = planner_of(op);
    return problem;
}

Problem make_pooling(const Statement& line) {
    using enum Pooling::Kind;
    constexpr std::array kinds{max, average, average_with_padding};
    if (!line.has("k") && !line.has("out")) line.reject("in", "pool needs k or out beside it");
    Pooling op{
        .src = read_image(line, "c"),
        .kind = kinds[line.choice("alg", {"max", "avg", "avg_pad"})],
        .window = line.integers("k"),
        .stride = line.has("stride") || line.has("out") ? line.integers("stride") : Dims{1},
        .padding = line.integers("pad"),
        .padding_end = line.integers("padr"),
        .dilation = line.integers("dil"),
        .ceil_mode = line.flag("ceil"),
        .output_size = line.integers("out"),
    };
    const std::size_t indices = line.choice("indices", {"none", "compact", "flat"});
    if (op.kind == max) {
        const bool needed = read_direction(line) != Direction::forward && !line.has("indices");
        op.indices = needed ? Pooling::Indices::compact : static_cast<Pooling::Indices>(indices);
    }
    return in_direction(line, op);
}

Problem make_resampling(const Statement& line) {
    using enum Resampling::Kind;
    constexpr std::array kinds{nearest_exact, nearest, linear};
    Problem problem = in_direction(
        line, Resampling{.src = read_image(line, "c"),
                         .kind = kinds[line.choice("alg", {"nearest_exact", "nearest", "linear"})],
                         .output_size = line.integers("out"),
                         .align_corners = line.flag("align")});

    // oneDNN computes a position in f32, so its weights err by the last bits of the input's size.
    for (const std::int64_t size : line.integers("in")) {
        if (line.text("alg") == "linear") problem.tolerance += 0x1p-22 * static_cast<double>(size);
    }
    return problem;
}

Problem make_response_norm(const Statement& line) {
    LocalResponseNorm op{
        .src = read_image(line, "c"),
        .kind = static_cast<LocalResponseNorm::Kind>(line.choice("alg", {"across", "within"})),
        .size = line.integer("k"),
        .even_window = LocalResponseNorm::EvenWindow::shortened};
    op.alpha = read_number(line, "alpha", op.alpha);
    op.beta = read_number(line, "beta", op.beta);
    op.k = read_number(line, "shift", op.k);
    return in_direction(line, op);
}

}  // namespace

Family pooling_family() {
    return {{"pool", "c in", "k out n stride pad padr dil ceil alg indices layout post",
             make_pooling, "fwd bwd"},
            {"resample", "c in out", "n alg align layout post", make_resampling, "fwd bwd"},
            {"lrn", "c in k", "n alg alpha beta shift layout post", make_response_norm, "fwd bwd"}};
}

}  // namespace lanewise::cli
