#pragma once

#include <optional>

#include "cpu/staged.hpp"
#include "cpu/windows/filter.hpp"
#include "ops/local_response_norm.hpp"

namespace lanewise::cpu::windows {

// What the strategies for a Filter have in common: its tensors, and tasks that are parts of dst.
class Method : public Routine {
public:
    [[nodiscard]] Offer offer() const { return {.cycles = cycles_, .refusal = refusal_}; }

    // After this it is a Routine.
    virtual void fetch_kernels(Planner& planner) = 0;

    // Whether it writes the padding of dst and of the indices.
    [[nodiscard]] bool pads() const { return pads_; }

    void run(const Buffers& buffers, const Team& team) const final;

    [[nodiscard]] Workspace workspace() const final { return {.per_worker = scratch_bytes_}; }

protected:
    struct Task {
        const Buffers& buffers;
        std::byte* scratch;
        Part outputs;
        Index images;               // From that of the part on.
        std::span<Block> operands;  // At the first output.
    };

    Method(const ops::Problem& problem, Filter filter);

    virtual void compute(const Task& task) const = 0;

    // Calls visit(image) for each tensor.
    template <class Visit>
    void for_each_image(const Visit& visit) {
        visit(src_);
        visit(dst_);
        if (indices_) visit(*indices_);
        if (forward_src_) visit(*forward_src_);
        for (Image& operand : operands_) visit(operand);
    }

    // Takes rows and depths into the width, where they continue it in every tensor.
    void join_rows();

    // Fixes the size of a task, and puts the tables at the start of the scratch memory.
    void set_tile(Index channels, const Extents& outputs, bool negate_rows = false);

    // Turns the tables to a task, and gives the part of src that it reads.
    [[nodiscard]] Part inputs_of(const Task& task) const;

    // Where so many more bytes of it lie.
    Index reserve(Index bytes);

    void set_cycles(double of_a_task, const Planner& planner);

    const ops::Problem& problem_;
    Filter filter_;
    Image src_;
    Image dst_;
    std::optional<Image> indices_;
    std::optional<Image> forward_src_;  // Only in the gradient of LRN.
    std::vector<Image> operands_;
    Index images_;
    Index channels_;
    Extents outputs_;

    Index tile_images_ = 1;
    Index tile_channels_ = 0;
    Extents tile_{};
    Tables tables_;
    const char* refusal_ = nullptr;

    // Whether kernels compute on lanes that nothing writes, which must not hold slow subnormals.
    bool clears_scratch_ = false;

    bool pads_ = false;

private:
    double cycles_ = 0;
    Index scratch_bytes_ = 0;
};

// Vectors along the channels: each window whole, or one side after the other, or on tiles that are
// turned channels last in scratch memory.
std::unique_ptr<Method> whole_windows(const ops::Problem&, Filter, const Planner&);
std::unique_ptr<Method> separated_windows(const ops::Problem&, Filter, const Planner&);
std::unique_ptr<Method> turned_windows(const ops::Problem&, Filter, const Planner&);

// Vectors along the width.
std::unique_ptr<Method> windows_by_rows(const ops::Problem&, Filter, const Planner&);

// LRN in one pass, for the problems that SlidingResponseKernel takes well.
bool can_slide(const ops::ResponseProblem& problem, const jit::Target& target);
std::unique_ptr<Method> sliding_response(const ops::ResponseProblem&, const Planner&);

// Whether each of its tensors can be an Image.
bool has_images(const ops::Problem& problem);

// Makes the others channels last.
void unblock_space(ops::Problem& problem);

// Zeroes the padding of the results after the method.
std::unique_ptr<Routine> finish(std::unique_ptr<Method> method, const ops::Problem& problem,
                                Planner& planner);

// `make(problem, planner)` gives a Method.
template <class Problem, auto make>
constexpr Strategy<Problem> strategy(const char* name) {
    const auto offer = [](const Problem& problem, const Planner& planner) {
        if (!has_images(problem)) return decline("a spatial axis is blocked");
        return make(problem, planner)->offer();
    };
    const auto build = [](const Problem& problem, Planner& planner) {
        return finish(make(problem, planner), problem, planner);
    };
    return {name, offer, build};
}

template <class Problem>
Problem unblocked(Problem problem) {
    unblock_space(problem);
    return problem;
}

}  // namespace lanewise::cpu::windows
