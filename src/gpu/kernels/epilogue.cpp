#include "gpu/kernels/epilogue.hpp"

#include "gpu/kernels/math.hpp"

namespace lanewise::gpu {

void store_result(Builder& b, const ops::Problem& problem, const View& dst, Fragment values) {
    expect(problem.own_steps().size() == problem.epilogue.size(), "a GPU does not quantise");
    if (!problem.epilogue.empty()) values = convert(b, std::move(values), f32);
    Access access = values.alike();
    access.zero_fill = false;

    for (int number = 0; const Step& step : problem.epilogue) {
        View view = dst;
        if (step.takes_pointer()) {
            view.name = text("the operand of {}", step.to_string());
            view.buffer = b.argument(Role::operands, step.operand, number++);
            view.layout = step.operand.layout;
        }
        std::vector<Value> operand(values.values.size());
        if (has_operand(step.kind)) operand = convert(b, load(b, view, access), f32).values;
        for (std::size_t slot = 0; slot < operand.size(); ++slot) {
            values.values[slot] = Math{b}.apply(step, values.values[slot], operand[slot]);
        }
    }
    store(b, dst, values);
}

}  // namespace lanewise::gpu
