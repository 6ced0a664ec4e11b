#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "module.hpp"

// What lanewise.torch runs on. It works on bare addresses, which only that package can vouch for.
namespace lanewise::python {
namespace {

using Address = std::uintptr_t;

template <class Pointee>
Pointee* pointer_at(Address address) {
    return reinterpret_cast<Pointee*>(address);  // NOLINT(performance-no-int-to-ptr)
}

// The threads of an OpenMP runtime that may not be the one which the library is linked to.
class OpenMpTeam final : public Executor {
public:
    /// Without the addresses of GOMP_parallel and the others, it uses the library's runtime.
    OpenMpTeam(int threads, Address parallel, Address thread_number, Address team_size)
        : threads_(threads),
          own_(threads),
          parallel_(pointer_at<Parallel>(parallel)),
          thread_number_(pointer_at<int()>(thread_number)),
          team_size_(pointer_at<int()>(team_size)) {}

    /// It does as that runtime's owner does, in a forked child too.
    [[nodiscard]] int threads() const override {
        return parallel_ != nullptr ? threads_ : own_.threads();
    }

    void run(int workers, Job job) override {
        if (parallel_ == nullptr || workers <= 1 || threads() == 1) return own_.run(workers, job);
        Region region{*this, workers, job};
        parallel_(Region::enter, &region, static_cast<unsigned>(threads()), 0);
    }

private:
    using Parallel = void(void (*)(void*), void* context, unsigned threads, unsigned flags);

    struct Region {
        const OpenMpTeam& team;
        int workers;
        Job job;

        static void enter(void* context) {
            const auto& [team, workers, job] = *static_cast<const Region*>(context);
            for (int i = team.thread_number_(); i < workers; i += team.team_size_()) job(i);
        }
    };

    int threads_;
    OpenMpExecutor own_;
    Parallel* parallel_;
    int (*thread_number_)();
    int (*team_size_)();
};

// Plans that run one after another, in one call.
class Program {
public:
    /// A slot and the bytes past its address. Slot -1 means the packed weights of that number.
    using Place = std::pair<int, std::int64_t>;

    /// There is a place for each of the plan's parameters.
    void append(const Plan& plan, std::vector<Place> places) {
        if (places.size() != plan.parameters().size()) reject("program: a parameter has no place");
        runs_.emplace_back(plan, std::move(places));
    }

    void run(const std::vector<Address>& slots, const std::vector<const Packed*>& packed,
             OpenMpTeam& team) const {
        std::vector<const void*> sources;
        for (const auto& [plan, places] : runs_) {
            Arguments arguments{.executor = &team};
            sources.clear();
            auto place = places.begin();
            for (const Parameter& parameter : plan.parameters()) {
                const auto [slot, offset] = *place++;
                if (slot < 0) {
                    arguments.weights = *packed.at(offset);
                } else if (parameter.role == Role::sources) {
                    sources.push_back(pointer_at<void>(slots.at(slot) + offset));
                } else {
                    arguments.set(parameter.role, pointer_at<void>(slots.at(slot) + offset));
                }
            }
            arguments.sources = sources;
            plan.run(arguments);
        }
    }

private:
    std::vector<std::pair<Plan, std::vector<Place>>> runs_;
};

// Copies of small tensors, and of evenly spaced lines of large ones. Reading all of the weights in
// each call would take as long as using them.
class Samples {
public:
    static constexpr std::size_t most_whole_bytes = 16384;

    Samples(const std::vector<Address>& addresses, const std::vector<std::size_t>& sizes) {
        for (std::size_t i = 0; i < addresses.size(); ++i) {
            const std::string_view tensor(pointer_at<const char>(addresses[i]), sizes.at(i));
            const std::size_t start = copies_.size();
            if (tensor.size() <= most_whole_bytes) {
                take(tensor);
            } else {
                for (std::size_t line = 0; line < lines; ++line) {
                    take(tensor.substr((tensor.size() - line_bytes) * line / (lines - 1),
                                       line_bytes));
                }
            }
            digests_.push_back(std::hash<std::string>()(copies_.substr(start)));
        }
    }

    /// One for each tensor, of what it held at first.
    [[nodiscard]] const std::vector<std::size_t>& digests() const { return digests_; }

    [[nodiscard]] bool unchanged() const {
        std::size_t start = 0;
        for (const std::string_view part : parts_) {
            if (copies_.compare(start, part.size(), part) != 0) return false;
            start += part.size();
        }
        return true;
    }

private:
    static constexpr std::size_t line_bytes = 64;
    static constexpr std::size_t lines = 16;

    void take(std::string_view part) {
        parts_.push_back(part);
        copies_ += part;
    }

    std::vector<std::string_view> parts_;
    std::string copies_;
    std::vector<std::size_t> digests_;
};

}  // namespace

void bind_program(nb::module_& module) {
    using namespace nb::literals;
    const nb::call_guard<WithoutGil> without_gil;

    nb::class_<OpenMpTeam>(module, "OpenMpTeam")
        .def(nb::init<int, Address, Address, Address>(), "threads"_a, "parallel"_a = 0,
             "thread_number"_a = 0, "team_size"_a = 0);
    nb::class_<Program>(module, "Program")
        .def(nb::init<>())
        .def("append", &Program::append, "plan"_a, "places"_a)
        .def("run", &Program::run, "slots"_a, "packed"_a, "team"_a, without_gil);
    nb::class_<Samples>(module, "Samples")
        .def(nb::init<std::vector<Address>, std::vector<std::size_t>>(), "addresses"_a, "sizes"_a)
        .def_prop_ro("digests", &Samples::digests)
        .def("unchanged", &Samples::unchanged);
    module.attr("MOST_COMPARED_BYTES") = Samples::most_whole_bytes;
    module.def(
        "pack_at",
        [](const Plan& plan, Address weights, OpenMpTeam& team) {
            return plan.pack(pointer_at<const void>(weights), &team);
        },
        "plan"_a, "weights"_a, "team"_a, without_gil);
}

}  // namespace lanewise::python
