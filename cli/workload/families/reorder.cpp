#include "lanewise/reorder.hpp"

#include "workload/reading.hpp"

namespace lanewise::cli {
namespace {

Problem make_reorder(const Statement& line) {
    const Dims shape = line.integers("dims");
    const DataType from = read_type(line, "from_dt", read_types(line).src);
    const DataType to = read_type(line, "to_dt", from);
    Problem problem = Problem::of(Reorder{
        .src = {from, read_layout(line, "from", shape, "nchw")},
        .dst = Tensor{to, read_layout(line, "to", shape, "nchw")},
    });
    problem.tolerance = 0;
    return problem;
}

}  // namespace

Family reorder_family() { return {{"reorder", "dims", "from to from_dt to_dt", make_reorder}}; }

}  // namespace lanewise::cli
