#include "cpu/softmax/route.hpp"

#include "cpu/tiles.hpp"

namespace lanewise::cpu::softmax {

Route::Route(const Problem& problem, const Nest& nest, const Planner& planner, Way way,
             bool along) {
    const jit::Target& target = planner.target();
    const LoopNest::Loop& lanes = along ? nest.elements : nest.rows;
    const auto is_adjacent = [&](Operand tensor, DataType type) {
        return lanes.extent == 1 || lanes.strides[tensor] == bytes_of(type);
    };
    const auto is_alike = [](const LoopNest::Loop* loop) {
        return loop->strides[src] == loop->strides[forward];
    };
    copies_in =
        !is_adjacent(src, problem.src.type) ||
        !std::ranges::all_of(std::array{&nest.planes, &nest.rows, &nest.elements}, is_alike) ||
        (problem.gradient && problem.extra(Role::forward_dst)->type != problem.src.type);
    const bool exponentials = !problem.gradient && !problem.log;
    copies_out =
        way == Way::tiled || !problem.epilogue.empty() || !is_adjacent(dst, problem.dst.type);

    // Reading the exponentials back beats computing them again, up to four times the size of L2.
    keeps_copies = way == Way::split && exponentials && (copies_out || problem.dst.type != f32) &&
                   nest.all_rows() * nest.elements.extent <= planner.caches().l2;
    copies_out = copies_out || keeps_copies;

    spec.gradient = problem.gradient;
    size_tasks(nest, planner, way, along);
    spec.form.src = copies_in ? f32 : problem.src.type;
    spec.form.dst = copies_out ? f32 : problem.dst.type;
    spec.log = problem.log;
    spec.masked = problem.masked;
    spec.relaxed = problem.relaxed;
    spec.keeps_exponentials =
        exponentials && spec.form.dst == f32 && (way != Way::split || !copies_out || keeps_copies);
    if (const Tensor* scale = problem.extra(Role::src_scales)) spec.scale = scale->type;

    cycles = kernel_cycles(nest, target);
    if (way != Way::direct) plan_copies(problem, nest, target);
    if (bytes > planner.caches().l2 / 2) {
        // The copy is written and read twice, beyond the cache.
        const auto tiles = static_cast<double>(nest.rows.extent) / static_cast<double>(rows);
        cycles += 4 * tiles * static_cast<double>(bytes) / target.core.l3_bandwidth;
    }
    cycles *= static_cast<double>(nest.planes.extent * nest.outer.iterations());

    // Only a gradient waits for its memory.
    if (!problem.gradient) return;
    const auto traffic = static_cast<double>(3 * bytes_of(problem.dst.type)) *
                         static_cast<double>(nest.all_rows() * nest.elements.extent);
    const bool cached = traffic <= static_cast<double>(planner.caches().l2);
    cycles += traffic / (cached ? target.core.l2_bandwidth : target.core.l3_bandwidth);
}

void Route::size_tasks(const Nest& nest, const Planner& planner, Way way, bool along) {
    const jit::Target& target = planner.target();
    const Index all_rows = nest.rows.extent;
    length = nest.elements.extent;

    // Long rows hide their own latency, and one at a time they stay in the cache between passes. A
    // gradient has so little arithmetic that it is best off reading memory in order.
    constexpr int streams = 4;
    const Index longest =
        spec.gradient ? 8 * target.lanes : planner.caches().l1 / (4 * streams * f32_bytes);
    spec.form = along ? RowForm::along_rows(target, length, length <= longest ? streams : 1)
                      : RowForm::across_rows(target, length, all_rows, streams);
    const Index together = Index{spec.form.streams} * (along ? 1 : target.lanes);
    if (way == Way::split) {
        length = round_up(ceil_div(length, ChunkStatistics::capacity), task_elements);
    } else if (way == Way::direct) {
        rows = how_many(task_elements, length, all_rows, together);
        planes = how_many(task_elements, rows * length, nest.planes.extent);
    } else {
        // A copy that transposes wants whole vectors of rows.
        const bool turned =
            std::abs(nest.rows.strides[src]) < std::abs(nest.elements.strides[src]) ||
            nest.rows.strides[dst] < std::abs(nest.elements.strides[dst]);
        const bool whole = !along || (turned && length <= tile_elements);
        rows = how_many(tile_elements, length, all_rows, whole ? target.lanes : together);
    }

    // Whole vectors for each stream, and an odd number of them, which spreads over the cache.
    const Index pitch = (ceil_div(along ? length : rows, target.lanes) | 1) * target.vector_bytes();
    row_stride = along ? pitch : f32_bytes;
    element_stride = along ? f32_bytes : pitch;
    if (copies_in || copies_out) bytes = pitch * (along ? rows : length);
}

// The last tile has the tails, and the others whole vectors.
void Route::plan_copies(const Problem& problem, const Nest& nest, const jit::Target& target) {
    constexpr double call_cycles = 100;
    const auto tensors = tensors_of(problem);
    const auto& [all_rows, row_strides] = nest.rows;
    const auto& [elements, strides] = nest.elements;
    const auto add = [&](Operand tensor, const BlockCopy& copy) {
        copies[tensor] = copy;
        cycles += copy.cycles() + call_cycles;
    };
    for (const Operand each : {src, forward}) {
        if (!copies_in || (each == forward && !problem.gradient)) continue;
        add(each, {target,
                   {tensors[each]->type, f32},
                   {all_rows, row_strides[each], row_stride},
                   {elements, strides[each], element_stride}});
    }
    if (!copies_out) return;
    if (problem.epilogue.empty()) {
        return add(dst, {target,
                         {f32, problem.dst.type},
                         {all_rows, row_stride, row_strides[dst]},
                         {elements, element_stride, strides[dst]}});
    }

    // The epilogue sees each tensor as a matrix of the nest's rows.
    auto as_matrix = [&, number = int{dst}](const Tensor& tensor) mutable {
        const int i = number++;
        const Index size = bytes_of(tensor.type);
        return Tensor::strided(tensor.type, {nest.rows.extent, nest.elements.extent},
                               {nest.rows.strides[i] / size, nest.elements.strides[i] / size});
    };
    ops::Problem matrix;
    matrix.dst = as_matrix(problem.dst);
    matrix.epilogue = problem.epilogue;
    for (Step& step : matrix.epilogue) {
        if (has_operand(step.kind)) step.operand = as_matrix(step.operand);
    }
    const Index columns = spec.form.along ? elements : all_rows;
    epilogue = {EpilogueSpec(f32, matrix, spec.form.along ? 1 : 0), spec.form.tail};
    const Index lines = spec.form.along ? all_rows : elements;
    cycles += static_cast<double>(lines * ceil_div(columns, target.lanes)) *
              epilogue->epilogue.cycles(target.lanes);
}

// For one plane.
double Route::kernel_cycles(const Nest& nest, const jit::Target& target) const {
    const bool along = spec.form.along;
    const bool again = !spec.keeps_exponentials && !spec.log;
    const double vector_operations = spec.gradient ? (spec.log ? 16 : 6) : again ? 28 : 16;
    const double stream_operations = (along ? 32 : 16) * (spec.gradient ? 0.5 : 1);
    const Index count = ceil_div(nest.rows.extent, along ? 1 : target.lanes);
    const Index vectors = ceil_div(nest.elements.extent, along ? target.lanes : 1);
    return static_cast<double>(count) / target.core.multiply_adds *
           (static_cast<double>(vectors) * vector_operations + stream_operations);
}

}  // namespace lanewise::cpu::softmax
