#include "lanewise/softmax.hpp"

#include "workload/reading.hpp"

namespace lanewise::cli {
namespace {

Problem make_softmax(const Statement& line) {
    return Problem::of(Softmax{
        .src = read_tensor(line),
        .axis = read_axis(line, "axis", -1),
        .log = line.flag("log"),
    });
}

}  // namespace

Family softmax_family() { return {{"softmax", "dims", "axis log layout", make_softmax}}; }

}  // namespace lanewise::cli
