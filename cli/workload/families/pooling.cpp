#include "lanewise/pooling.hpp"

#include "workload/reading.hpp"

namespace lanewise::cli {
namespace {

Problem make_pooling(const Statement& line) {
    using enum Pooling::Kind;
    constexpr std::array kinds{max, average, average_with_padding};
    Pooling op{
        .src = read_image(line, "c"),
        .kind = kinds[line.choice("alg", {"max", "avg", "avg_pad"})],
        .window = line.integers("k"),
        .stride = line.has("stride") ? line.integers("stride") : Dims{1},
        .padding = line.integers("pad"),
        .padding_end = line.integers("padr"),
        .dilation = line.integers("dil"),
        .ceil_mode = line.flag("ceil"),
    };
    read_result_layout(line, op);
    return Problem::of(op);
}

}  // namespace

Family pooling_family() {
    return {{"pool", "c in k", "n stride pad padr dil ceil alg layout", make_pooling}};
}

}  // namespace lanewise::cli
