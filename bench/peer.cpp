#include "peer.hpp"

#include <omp.h>

#include <algorithm>

#include "common/agreement.hpp"
#include "common/fail.hpp"
#include "common/timing.hpp"
#include "primitive.hpp"

namespace lanewise::bench {

Translation convolution_primitives;
Translation elementwise_primitives;
Translation matmul_primitives;
Translation normalization_primitives;
Translation pooling_primitives;
Translation reduction_primitives;
Translation reorder_primitives;
Translation resampling_primitives;
Translation response_norm_primitives;
Translation softmax_primitives;

namespace {

// By the operator's name in a workload.
constexpr std::pair<std::string_view, Translation*> translations[] = {
    {"batch_norm", normalization_primitives},
    {"binary", elementwise_primitives},
    {"concat", reorder_primitives},
    {"conv", convolution_primitives},
    {"eltwise", elementwise_primitives},
    {"group_norm", normalization_primitives},
    {"layer_norm", normalization_primitives},
    {"matmul", matmul_primitives},
    {"pool", pooling_primitives},
    {"prelu", elementwise_primitives},
    {"reduce", reduction_primitives},
    {"reorder", reorder_primitives},
    {"rms_norm", normalization_primitives},
    {"lrn", response_norm_primitives},
    {"resample", resampling_primitives},
    {"select", elementwise_primitives},
    {"shuffle", reorder_primitives},
    {"softmax", softmax_primitives},
    {"sum", elementwise_primitives},
};

// A primitive with its arguments.
class Call {
public:
    explicit Call(dnnl::primitive primitive) : primitive_(std::move(primitive)) {}

    void add(int number, const dnnl::memory& memory) {
        arguments_.push_back({number, memories_.emplace_back(memory).get()});
    }

    // The C interface spares oneDNN the map and the vector that its C++ wrapper builds for each
    // call. An OpenMP stream has finished when this returns.
    void run(const dnnl::stream& stream) const {
        dnnl::error::wrap_c_api(
            dnnl_primitive_execute(primitive_.get(), stream.get(),
                                   static_cast<int>(arguments_.size()), arguments_.data()),
            "oneDNN could not execute its primitive");
    }

private:
    dnnl::primitive primitive_;
    std::vector<dnnl::memory> memories_;
    std::vector<dnnl_exec_arg_t> arguments_;
};

Call reorder_call(const dnnl::memory& from, const dnnl::memory& to) {
    Call call(dnnl::reorder(from, to));
    call.add(DNNL_ARG_FROM, from);
    call.add(DNNL_ARG_TO, to);
    return call;
}

}  // namespace

struct Peer::Way {
    explicit Way(const Primitive& given)
        : primitive(given), call(dnnl::primitive(given.descriptor.get())) {}

    // Memory of its own for an argument, if the primitive takes that.
    dnnl::memory allocate(int argument, const Descriptor& descriptor) {
        if (descriptor.is_zero()) return {};
        dnnl::memory memory(descriptor, engine(), owned.emplace_back(descriptor.get_size()).data());
        call.add(argument, memory);
        return memory;
    }

    void bind(const cli::Tensors& tensors) {
        const dnnl::primitive_desc_base& descriptor = primitive.descriptor;
        stream = dnnl::stream(engine());
        allocate(DNNL_ARG_SCRATCHPAD, descriptor.scratchpad_desc());
        if (primitive.forward) {
            forward = std::make_unique<Way>(*primitive.forward);
            forward->bind(tensors);
            forward->run();
            if (forward->workspace) call.add(DNNL_ARG_WORKSPACE, forward->workspace);
        } else {
            workspace = allocate(DNNL_ARG_WORKSPACE, descriptor.workspace_desc());
        }

        for (const auto& [argument, role, number, layout] : primitive.arguments()) {
            const bool written = cli::find(tensors.parameters(), role, number)->written;
            if (written) results.push_back(role);
            const dnnl::memory plain(layout, engine(), tensors.buffer(role, number).data());
            const Descriptor wanted = descriptor.query_md(dnnl::query::exec_arg_md, argument);
            if (wanted.is_zero() || wanted == layout || wanted.get_dims() != layout.get_dims()) {
                call.add(argument, plain);
            } else if (written) {
                after.push_back(reorder_call(allocate(argument, wanted), plain));
            } else {
                before.emplace_back(reorder_call(plain, allocate(argument, wanted))).run(stream);
            }
        }
    }

    void run_all(const std::vector<Call>& reorders) const {
        for (const Call& reorder : reorders) reorder.run(stream);
    }

    void run() const {
        if (primitive.times_reorders) run_all(before);
        call.run(stream);
        if (primitive.times_reorders) run_all(after);
    }

    Primitive primitive;
    std::unique_ptr<Way> forward;
    std::vector<Call> before;
    Call call;
    std::vector<Call> after;
    std::vector<Role> results;
    dnnl::stream stream;
    dnnl::memory workspace;
    std::vector<cli::Buffer> owned;
};

void Peer::match_target(std::string_view target) {
    if (target == "avx2" && dnnl::set_max_cpu_isa(dnnl::cpu_isa::avx2) != dnnl::status::success) {
        cli::fail("this oneDNN cannot be capped to AVX2");
    }
}

void Peer::set_threads(int threads) { omp_set_num_threads(threads); }

std::string Peer::name() {
    const dnnl::version_t& version = *dnnl::version();
    return fmt::format("oneDNN {}.{}.{}", version.major, version.minor, version.patch);
}

Peer::Peer(const Problem& problem, const Plan& plan) {
    const auto* found = std::ranges::find_if(
        translations, [&](const auto& entry) { return entry.first == problem.name; });
    if (found == std::end(translations)) throw Unsupported("it has no such primitive");
    try {
        for (const Primitive& primitive : found->second(problem, plan)) {
            if (ways_.empty() || !is_reference(primitive.descriptor.impl_info_str()))
                ways_.emplace_back(primitive);
        }
    } catch (const dnnl::error& error) {
        if (error.status == dnnl_unimplemented) throw Unsupported("it has no implementation");
        cli::fail("oneDNN refuses it: {}", error.what());
    }
}

Peer::Peer(Peer&&) noexcept = default;
Peer& Peer::operator=(Peer&&) noexcept = default;
Peer::~Peer() = default;

void Peer::bind(const cli::Tensors& tensors, double seconds) {
    std::vector<std::function<void()>> runs;
    for (Way& way : ways_) {
        way.bind(tensors);
        runs.emplace_back([&way] { way.run(); });
    }
    if (ways_.size() == 1) return;
    const std::vector<double> times = cli::best_times(runs, seconds);
    std::swap(ways_.front(), ways_[std::ranges::min_element(times) - times.begin()]);
    ways_.erase(ways_.begin() + 1, ways_.end());
}

void Peer::run() const { ways_.front().run(); }

double Peer::check_against(const cli::Trial& trial, double tolerance) const {
    const Way& way = ways_.front();
    if (std::ranges::count(way.results, trial.plan().parameters().front().role) == 0) {
        cli::fail("oneDNN was not passed the result");
    }
    return cli::check_agreement(
        trial.tensors(), way.results, tolerance, [&] { trial.run(); },
        [&] {
            way.run();
            way.run_all(way.after);
        });
}

std::string Peer::implementation() const {
    return ways_.front().primitive.descriptor.impl_info_str();
}

}  // namespace lanewise::bench
