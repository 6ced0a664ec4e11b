#include "gpu/driver.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>
#include <list>
#include <sstream>

#include "support/buffer.hpp"
#include "support/settings.hpp"

namespace lanewise::test {
namespace {

constexpr Index margin = 256;
constexpr std::byte filler{0xA5};
constexpr int most_failures = 3;

struct Manner {
    bool aligned = true;
    bool workspace = false;
};

// A tensor's poisoned host memory, and its copy on a device. An input ends with its device buffer,
// so that a checker such as Oclgrind sees an overrun.
class Mirror {
public:
    Mirror(const gpu::Queue& queue, const Tensor& tensor, Manner manner, bool written)
        : queue_(queue), host_(tensor, Edge::start) {
        const Index element = bits_of(tensor.type) / 8;
        const Index begin = tensor.layout.reach().begin * element;
        start_ = margin + (begin % margin + margin) % margin + (manner.aligned ? 0 : element);
        pointer_ = start_ - begin;
        image_.resize(start_ + host_.bytes().size() + (written ? margin : 0));

        // A pointer into a cl_mem cannot lie in front of it.
        skipped_ = (std::max<Index>(-pointer_, 0) + margin - 1) / margin * margin;
        device_ = gpu::Buffer(queue.device(), skipped_ + image_.size());
    }

    [[nodiscard]] Buffer& host() { return host_; }
    [[nodiscard]] gpu::Memory memory() const { return device_.memory() + (skipped_ + pointer_); }

    void upload() {
        std::ranges::fill(image_, filler);
        std::ranges::copy(host_.bytes(), image_.begin() + start_);
        queue_.write(device_.memory() + skipped_, image_);
    }

    // False if a byte around the tensor has changed.
    bool download() {
        queue_.read(image_, device_.memory() + skipped_);
        const auto inside = std::span(image_).subspan(start_, host_.bytes().size());
        std::ranges::copy(inside, const_cast<std::byte*>(host_.bytes().data()));
        std::ranges::fill(inside, filler);
        return std::ranges::count(image_, filler) == std::ssize(image_);
    }

private:
    const gpu::Queue& queue_;
    Buffer host_;
    std::vector<std::byte> image_;
    gpu::Buffer device_;
    Index skipped_ = 0;  // The bytes of the device's buffer in front of the image.
    Index start_ = 0;    // Of the tensor's bytes in the image.
    Index pointer_ = 0;
};

std::vector<std::pair<Role, Input>> inputs_of(const Trial& trial) {
    std::vector<std::pair<Role, Input>> inputs = trial.inputs;
    if (trial.src.values.size() == trial.src.tensor.elements())
        inputs.emplace_back(Role::src, trial.src);
    if (trial.dst_gradient) inputs.emplace_back(Role::dst_gradient, *trial.dst_gradient);
    if (trial.weights) inputs.emplace_back(Role::weights, *trial.weights);
    for (const Input& operand : trial.operands) inputs.emplace_back(Role::operands, operand);
    return inputs;
}

// Runs a plan once, and appends the bytes of its results to `bits`. Empty if they are right.
std::string fault_of_run(const gpu::Plan& plan, const Trial& trial, Manner manner,
                         std::vector<std::byte>& bits) {
    const gpu::Queue queue(plan.device());
    std::vector<std::pair<Role, Expected>> expected = trial.results;
    expected.insert(expected.begin(), {plan.parameters().front().role, trial.expected});
    if (trial.bias_gradient) expected.emplace_back(Role::bias_gradient, *trial.bias_gradient);

    gpu::Arguments arguments;
    std::list<Mirror> mirrors;  // The results first.
    for (const auto& result : expected) {
        const Tensor& tensor = plan.tensor(result.first);
        arguments.set(result.first, mirrors.emplace_back(queue, tensor, manner, true).memory());
    }
    for (const auto& [role, input] : inputs_of(trial)) {
        Mirror& mirror = input.in_place ? mirrors.front()
                                        : mirrors.emplace_back(queue, input.tensor, manner, false);
        mirror.host().write(input.values);
        if (input.passed) arguments.set(role, mirror.memory());
    }
    for (Mirror& mirror : mirrors) mirror.upload();

    const gpu::Buffer workspace(plan.device(), manner.workspace ? plan.workspace_size() + 1 : 0);
    if (manner.workspace) arguments.workspace = workspace.memory() + 1;
    plan.run(queue, arguments);

    for (auto mirror = mirrors.begin(); const auto& [role, wanted] : expected) {
        const Buffer& result = mirror->host();
        std::string fault =
            (mirror++)->download() ? result.destination_fault() : "memory outside was written";
        if (fault.empty()) fault = mismatch(result.read(), wanted, 1, result.tensor().type);
        if (!fault.empty()) return "in " + std::string(name_of(role)) + ", " + fault;
        bits.insert(bits.end(), result.bytes().begin(), result.bytes().end());
    }
    return {};
}

// False, and the test fails, at the first fault.
bool passes(const GpuTrial& trial, Manner manner, const std::string& seed) {
    for (const gpu::Device& device : test_devices()) {
        std::string problem = "planning";
        std::string fault;
        try {
            // A plan for aligned memory would compile twice, which only the simulator does quickly.
            const bool real = device.info().runtime != gpu::Runtime::simulator;
            const bool narrow = !manner.aligned && (real || manner.workspace);
            const gpu::Plan plan = trial.plan(device, {.alignment = narrow ? 1U : 0U});
            const std::string explanation = plan.explain();
            problem = explanation.substr(0, explanation.find('\n')) + " | " +
                      std::string(plan.strategy());
            std::vector<std::byte> first;
            std::vector<std::byte> second;
            fault = fault_of_run(plan, trial.trial, manner, first);
            if (fault.empty() && real) {
                fault =
                    fault_of_run(plan, trial.trial, {manner.aligned, !manner.workspace}, second);
                if (fault.empty() && first != second) fault = "a second run gave other bits";
            }
        } catch (const Error& error) {
            fault = std::string("threw \"") + error.what() + '"';
        }
        if (fault.empty()) continue;
        ADD_FAILURE() << fault << " | " << problem << (manner.aligned ? "" : ", misaligned")
                      << " | rerun: LANEWISE_TEST_DEVICES=" << device.info().name << seed;
        return false;
    }
    return true;
}

std::vector<gpu::Device> chosen_devices() {
    std::vector<gpu::Device> chosen;
    if (const char* given = std::getenv("LANEWISE_TEST_DEVICES")) {
        std::istringstream names(given);
        for (std::string name; std::getline(names, name, ',');) chosen.emplace_back(name);
        if (!chosen.empty()) return chosen;
    }
    for (const gpu::DeviceInfo& info : gpu::devices()) {
        const bool generic =
            info.runtime == gpu::Runtime::opencl && info.table.starts_with("opencl");
        if (info.refusal.empty() && !generic) chosen.emplace_back(info.name);
    }
    return chosen;
}

}  // namespace

const std::vector<gpu::Device>& test_devices() {
    static const auto* const devices = new std::vector(chosen_devices());
    return *devices;
}

void check_on_gpus(const GpuTrial& trial) { passes(trial, {}, ""); }

void check_random_on_gpus(int count, const std::function<GpuTrial(Random&)>& make_trial) {
    // So that tests which share a generator do not share their problems.
    std::uint64_t first = 0;
    const std::string_view name = testing::UnitTest::GetInstance()->current_test_info()->name();
    for (const unsigned char letter : name) first = Random(first + letter).bits();

    const Seeds seeds = test_seeds(count);
    int failures = 0;
    for (std::uint64_t seed = seeds.begin; seed < seeds.end && failures < most_failures; ++seed) {
        Random random(first + seed);
        const Manner manner{.aligned = seed % 5 != 3, .workspace = seed % 2 == 1};
        if (!passes(make_trial(random), manner, " LANEWISE_TEST_SEED=" + std::to_string(seed)))
            ++failures;
    }
}

}  // namespace lanewise::test
