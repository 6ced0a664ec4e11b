#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <string_view>
#include <utility>

#include "fuzz/descriptions.hpp"
#include "support/guarded_memory.hpp"

// AddressSanitizer does not see generated code, so each tensor lies against a page that faults.
namespace lanewise::fuzz {
namespace {

constexpr std::int64_t max_reach = 1 << 16;
constexpr std::size_t max_scratch_bytes = 1 << 22;

std::vector<lanewise_parameter_info> parameters_of(const lanewise_plan* plan) {
    std::vector<lanewise_parameter_info> all;
    lanewise_parameter_info next{.struct_size = sizeof next};
    while (accepted(lanewise_plan_parameter(plan, all.size(), &next))) all.push_back(next);
    return all;
}

// With its padding. It is infinite for a tensor that lies far from its pointer.
double elements_of(const lanewise_tensor* tensor) {
    lanewise_tensor_info info{.struct_size = sizeof info};
    require(lanewise_tensor_get_info(tensor, &info));
    if (info.reach_begin < -max_reach || info.reach_end > max_reach) {
        return std::numeric_limits<double>::infinity();
    }
    double elements = 1;
    lanewise_dimension_info dimension{.struct_size = sizeof dimension};
    for (std::size_t i = 0; i < info.rank; ++i) {
        require(lanewise_tensor_dimension(tensor, i, &dimension));
        elements *= static_cast<double>(dimension.padded_size);
    }
    return elements;
}

class Run {
public:
    Run(const lanewise_plan* plan, Descriptions& draw) : plan_(plan), draw_(draw) {
        for (const lanewise_parameter_info& parameter : parameters_of(plan)) {
            const void* data = place(parameter);
            if (parameter.role == LANEWISE_SOURCES) {
                sources_.push_back(data);
            } else if (parameter.role == LANEWISE_OPERANDS) {
                operands_.push_back(data);
            } else {
                arguments_.data[parameter.role] = data;
            }
        }
        arguments_.sources = sources_.data();
        arguments_.source_count = sources_.size();
        arguments_.operands = operands_.data();
        arguments_.operand_count = operands_.size();

        lanewise_executor* serial = nullptr;
        require(lanewise_executor_serial(&serial));
        arguments_.executor = draw.keep(serial, lanewise_executor_destroy);
    }

    void pack() {
        std::size_t bytes = 0;
        require(lanewise_plan_packed_bytes(plan_, &bytes));
        if (bytes > max_scratch_bytes) return;
        std::byte* memory = allocate(bytes);
        const void* plain = std::exchange(arguments_.data[LANEWISE_WEIGHTS], nullptr);
        require(lanewise_plan_pack_into(plan_, plain, arguments_.executor, memory, bytes));
        lanewise_packed* packed = nullptr;
        require(lanewise_plan_packed_at(plan_, memory, &packed));
        arguments_.packed_weights = draw_.keep(packed, lanewise_packed_destroy);
    }

    void run() {
        std::size_t& bytes = arguments_.workspace_bytes;
        require(lanewise_plan_workspace_bytes(plan_, 1, arguments_.packed_weights, &bytes));
        if (bytes > max_scratch_bytes) return;
        arguments_.workspace = allocate(bytes);
        require(lanewise_plan_run(plan_, &arguments_));
        for (const test::GuardedMemory& each : memory_) {
            if (each.slack_is_poisoned()) continue;
            std::fputs("the run wrote outside its memory\n", stderr);
            std::abort();
        }
    }

private:
    std::byte* allocate(std::size_t bytes) {
        const test::Edge edge = draw_.one_in(3) ? test::Edge::start : test::Edge::end;
        return memory_.emplace_back(bytes, edge).bytes().data();
    }

    // Its values are the poison: NaN, or integers far from zero. Only zero points have a range.
    const void* place(const lanewise_parameter_info& parameter) {
        lanewise_tensor_info info{.struct_size = sizeof info};
        int bits = 0;
        require(lanewise_tensor_get_info(parameter.tensor, &info));
        require(lanewise_type_bits(info.type, &bits));
        const std::int64_t begin = info.reach_begin * bits >> 3;
        const std::int64_t end = (info.reach_end * bits + 7) >> 3;
        std::byte* first = allocate(end - begin);
        const char* role = nullptr;
        require(lanewise_role_name(parameter.role, &role));
        if (std::string_view(role).ends_with("zero_points")) std::memset(first, 0, end - begin);
        if (parameter.written == 0) memory_.back().make_read_only();
        return first - begin;
    }

    const lanewise_plan* plan_;
    Descriptions& draw_;
    std::deque<test::GuardedMemory> memory_;
    std::vector<const void*> sources_;
    std::vector<const void*> operands_;
    lanewise_arguments arguments_{.struct_size = sizeof arguments_};
};

bool is_runnable(std::string_view name) {
    lanewise_target_info target{.struct_size = sizeof target, .name = ""};
    for (std::size_t i = 0; target.name != name; ++i) require(lanewise_machine_target(i, &target));
    return target.runnable != 0;
}

}  // namespace

void exercise(const lanewise_plan* plan, Descriptions& draw) {
    lanewise_plan_info info{.struct_size = sizeof info};
    const char* text = nullptr;
    std::size_t bytes = 0;
    require(lanewise_plan_get_info(plan, &info));
    require(lanewise_plan_explain(plan, &text));
    accepted(lanewise_plan_packed_bytes(plan, &bytes));
    accepted(lanewise_plan_workspace_bytes(plan, static_cast<int>(draw.size()), nullptr, &bytes));
    if (info.device != nullptr || !is_runnable(info.target)) return;

    double elements = 0;
    for (const auto& parameter : parameters_of(plan)) elements += elements_of(parameter.tensor);
    if (elements > (std::string_view(info.target) == "interpreter" ? 500 : 50'000)) return;

    Run run(plan, draw);
    if (info.weights_format != nullptr && draw.one_in(2)) run.pack();
    run.run();
}

}  // namespace lanewise::fuzz
