#include <gtest/gtest.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "heap.hpp"
#include "lanewise/gpu.hpp"
#include "lanewise/lanewise.h"
#include "lanewise/lanewise.hpp"
#include "lanewise/microkernel.hpp"
#include "problems.hpp"
#include "support/errors.hpp"
#include "support/executor.hpp"
#include "support/settings.hpp"

// A system that runs out of memory, or refuses to make it executable.
namespace lanewise::test {
namespace {

using Action = std::function<void()>;

constexpr Index for_good = Index{1} << 40;

// Whether an action ends well in a shortage. If not, it must say that it is out of memory.
bool survives(const Action& action, Index granted, Index refused) {
    try {
        const Shortage shortage(granted, refused);
        action();
        return true;
    } catch (const Error& error) {
        EXPECT_EQ(error.kind(), Error::Kind::out_of_memory) << error.what();
    } catch (const std::exception& error) {
        ADD_FAILURE() << error.what() << " escaped, after " << granted << " allocations";
    }
    return false;
}

Index allocations_of(const Action& action) {
    const Index before = allocations();
    action();
    return allocations() - before;
}

// Fails each allocation of an action in turn: that one alone, and then all from it on. Nothing may
// leak. Of more than `most` allocations, it takes so many at even steps; the large suite takes 50
// times as many.
void fail_each_allocation(const Action& action, Index most = for_good) {
    action();
    const Index count = allocations_of(action);
    const std::size_t live = live_bytes();
    const Index step = (count + most - 1) / most;
    for (Index granted = 0; granted < count && !testing::Test::HasFailure(); granted += step) {
        survives(action, granted, 1);
        survives(action, granted, for_good);
    }
    EXPECT_FALSE(survives(action, 0, for_good));
    action();
    EXPECT_NEAR(live_bytes(), live, 256);  // Blocks that were replaced may be rounded otherwise.
}

class OutOfMemory : public testing::Test {
    void SetUp() override {
        if (allocations() == 0) GTEST_SKIP() << "this sanitizer keeps `new` to itself";
    }
};

TEST_F(OutOfMemory, InPlanning) {
    for (const Problem& problem : problems()) {
        SCOPED_TRACE(problem.name);
        const MakePlan make_plan = problem.at(tiny);
        for (const Plan& each : every_plan(make_plan, test_targets().front())) {
            const PlanOptions options{std::string(each.target()), std::string(each.strategy())};
            fail_each_allocation([&] { make_plan(options); }, test_seeds(40).end);
        }
    }
}

// A kernel takes thousands of allocations, which are much alike.
TEST_F(OutOfMemory, InGeneratingKernels) {
    const CacheCap cap(0);
    for (const Problem& problem : problems()) {
        SCOPED_TRACE(problem.name);
        const MakePlan make_plan = problem.at(tiny);
        const PlanOptions options{.target = test_targets().front()};
        fail_each_allocation([&] { make_plan(options); }, test_seeds(8).end);
    }
}

TEST_F(OutOfMemory, InEachBackEnd) {
    const CacheCap cap(0);
    const MakePlan make_plan = planner(Elementwise{Tensor::dense(f32, {99}), {}, {relu()}});
    for (const char* target : {"avx2", "avx512", "neon", "sve256", "interpreter"}) {
        SCOPED_TRACE(target);
        const PlanOptions options{.target = target};
        fail_each_allocation([&] { static_cast<void>(make_plan(options).kernels()); },
                             test_seeds(200).end);
    }
}

TEST_F(OutOfMemory, InPlanningForAGpu) {
    const gpu::Device table("xe-hpc");
    const Softmax softmax{.src = Tensor::dense(f32, {8, 40})};
    const Matmul matmul{.src = softmax.src, .weights = softmax.src.transposed()};
    fail_each_allocation([&] { gpu::plan(softmax, table); }, test_seeds(20).end);
    fail_each_allocation([&] { gpu::plan(matmul, table); }, test_seeds(20).end);
}

TEST_F(OutOfMemory, InMicrokernelsAndDescriptionsOfAPlan) {
    const microkernel::Brgemm product{.m = 4, .n = 16, .k = 8};
    const microkernel::Pack pack{.k = 8, .n = 16};
    fail_each_allocation([&] { static_cast<void>(microkernel::BrgemmKernel(product)); });
    fail_each_allocation([&] { static_cast<void>(microkernel::PackKernel(pack)); });
    const Plan given = problem_named("convolution").at(tiny)({});
    fail_each_allocation([&] { static_cast<void>(given.explain()); });
    fail_each_allocation([&] { static_cast<void>(given.candidates()); });
}

// The first plan of a process also reads the machine. What a shortage keeps it from learning must
// not be taken as known.
[[noreturn]] void fail_each_allocation_of_the_first_plan() {
    const MakePlan make_plan = problem_named("transposed").at({.batch = 0});  // It has no kernels.
    const auto fingerprint = [&] {
        const Machine host = machine();
        const std::size_t sum = make_plan({}).candidates().size() + host.targets.size() +
                                host.l1_bytes + host.l2_bytes + host.l3_bytes;
        return 1 + static_cast<int>(sum % 251);
    };
    const auto status_of_child = [&](Index granted) {
        if (const pid_t child = fork(); child != 0) {
            int status = -1;
            waitpid(child, &status, 0);
            return status;
        }
        const Index made = allocations_of([&] { survives([&] { make_plan({}); }, granted, 1); });
        if (testing::Test::HasFailure()) std::abort();
        _exit(made <= granted ? 0 : fingerprint());
    };
    std::vector<int> statuses;
    while (const int status = status_of_child(std::ssize(statuses))) statuses.push_back(status);
    const int expected = W_EXITCODE(fingerprint(), 0);
    const bool same = std::ranges::count(statuses, expected) == std::ssize(statuses);
    _exit(same && !statuses.empty() ? 0 : 1);
}

TEST(HeavyOutOfMemory, InTheFirstPlanOfAProcess) {
    GTEST_FLAG_SET(death_test_style, "threadsafe");  // It starts the executable afresh.
    EXPECT_EXIT(fail_each_allocation_of_the_first_plan(), testing::ExitedWithCode(0), "");
}

// Each attempt is the first of a new thread, which has no buffer yet.
TEST_F(OutOfMemory, InPackingAndRunningNothingIsWritten) {
    SerialExecutor serial;
    on_threads(1, [](int) {});  // The C library keeps a thread's memory for the next.
    for (const Problem& problem : problems()) {
        SCOPED_TRACE(problem.name);
        const Plan given = problem.at(tiny)({.target = test_targets().front()});
        const Inputs inputs(given);
        const Results expected = inputs.run_serially(given);
        Results results;
        const Arguments plain = inputs.arguments(results, &serial);
        const Results untouched = results;
        const Action run = [&] {
            Arguments arguments = plain;
            Packed packed;
            if (given.weights_format()) {
                packed = given.pack(plain.weights.plain(), &serial);
                arguments.weights = packed;
            }
            given.run(arguments);
        };
        const std::size_t live = live_bytes();
        bool done = false;
        for (Index granted = 0; !done && !HasFailure(); ++granted) {
            on_threads(1, [&](int) { done = survives(run, granted, for_good); });
            EXPECT_TRUE(results == (done ? expected : untouched));
        }
        EXPECT_NEAR(live_bytes(), live, 256);
    }
}

// A program of the C API, from its tensors to its result. It stops at the first failure.
lanewise_status multiply_in_c(float& result) {
    const std::int64_t shape[] = {1, 1};
    const float three = 3;
    lanewise_tensor* tensor = nullptr;
    lanewise_epilogue* epilogue = nullptr;
    lanewise_executor* executor = nullptr;
    lanewise_plan* product = nullptr;
    lanewise_packed* packed = nullptr;
    lanewise_status status = LANEWISE_OK;
    const auto passes = [&](lanewise_status next) {
        status = next;
        return status == LANEWISE_OK;
    };
    if (passes(lanewise_tensor_dense(LANEWISE_F32, 2, shape, &tensor)) &&
        passes(lanewise_executor_serial(&executor)) &&
        passes(lanewise_epilogue_create(&epilogue)) &&
        passes(lanewise_epilogue_append(epilogue, LANEWISE_STEP_ADD, 0, nullptr, tensor))) {
        const lanewise_matmul matmul{sizeof matmul, tensor, tensor, {}, epilogue};
        lanewise_plan_info info{sizeof info};
        const char* text = nullptr;
        if (passes(lanewise_plan_matmul(&matmul, nullptr, nullptr, &product)) &&
            passes(lanewise_plan_get_info(product, &info)) &&
            passes(lanewise_plan_explain(product, &text)) &&
            passes(lanewise_plan_pack(product, &three, executor, &packed))) {
            const void* const operands[] = {&three};
            lanewise_arguments arguments{.struct_size = sizeof arguments,
                                         .operands = operands,
                                         .operand_count = 1,
                                         .packed_weights = packed,
                                         .executor = executor};
            arguments.data[LANEWISE_SRC] = &three;
            arguments.data[LANEWISE_DST] = &result;
            status = lanewise_plan_run(product, &arguments);
        }
    }
    lanewise_packed_destroy(packed);
    lanewise_plan_destroy(product);
    lanewise_executor_destroy(executor);
    lanewise_epilogue_destroy(epilogue);
    lanewise_tensor_destroy(tensor);
    return status;
}

TEST_F(OutOfMemory, ThroughTheCApi) {
    const Error shortage(Error::Kind::out_of_memory, "");
    fail_each_allocation([&] {
        float result = 0;
        const lanewise_status status = multiply_in_c(result);
        if (status == LANEWISE_OUT_OF_MEMORY && result == 0) throw Error(shortage);
        if (status != LANEWISE_OK || result != 12) throw std::runtime_error(lanewise_last_error());
    });
}

// Makes mprotect refuse executable memory to the calling thread, as a hardened service's filter of
// system calls does. False if the system has no such filters.
bool refuse_executable_memory(int error) {
    sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_mprotect, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, args[2])),
        BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, PROT_EXEC, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | error),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    const sock_fprog filter{std::size(rules), rules};
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
           prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0;
}

// Calls `action` on a thread that is refused, with no kernel in the cache before or after.
void with_refusal(int error, const Action& action) {
    if (test_targets().front() == "interpreter") GTEST_SKIP() << "there is no machine code";
    const CacheCap cap(0);
    on_threads(1, [&](int) {
        if (!refuse_executable_memory(error)) GTEST_SKIP() << "system calls cannot be filtered";
        action();
    });
}

TEST(NoExecutableMemory, GivesTheSameResultsFromTheInterpreter) {
    const PlanOptions options{.target = test_targets().front()};
    for (const Problem& problem : problems()) {
        SCOPED_TRACE(problem.name);
        const Plan compiled = problem.at(tiny)(options);
        const Inputs inputs(compiled);
        with_refusal(EACCES, [&] {
            const Plan interpreted = problem.at(tiny)(options);
            EXPECT_NE(interpreted.explain().find("refuses executable memory"), std::string::npos);
            EXPECT_EQ(compiled.explain().find("refuses"), std::string::npos);
            EXPECT_TRUE(inputs.run_serially(interpreted) == inputs.run_serially(compiled));
        });
        if (IsSkipped()) return;
    }
}

// The interpreter would stay in the cache long after the shortage.
TEST(NoExecutableMemory, ForLackOfMappingsIsAnError) {
    const MakePlan make_plan = problem_named("softmax").at(tiny);
    with_refusal(ENOMEM, [&] {
        expect_error([&] { return make_plan({.target = test_targets().front()}); },
                     "lanewise: out of memory", Error::Kind::out_of_memory);
    });
}

}  // namespace
}  // namespace lanewise::test
