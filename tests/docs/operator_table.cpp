// Prints the table of docs/operators.md. Each entry is found by planning.

#include <algorithm>
#include <functional>
#include <iostream>

#include "lanewise/gpu.hpp"
#include "lanewise/lanewise.hpp"

namespace lanewise {
namespace {

struct Arrangement {
    const char* name;
    Layout (*layout)(const Dims& shape);
};

Layout scaled_strides(const Dims& shape, std::int64_t factor) {
    const Layout dense = Layout::dense(shape);
    Dims strides(shape.size());
    for (int dim = 0; dim < dense.rank(); ++dim) strides[dim] = factor * dense.stride(dim);
    return Layout::strided(shape, strides);
}

constexpr std::array<Arrangement, 5> arrangements{{
    {"row-major", Layout::dense},
    {"channels last", Layout::channels_last},
    {"blocked", [](const Dims& shape) { return Layout::channels_blocked(shape, 8); }},
    {"with gaps", [](const Dims& shape) { return scaled_strides(shape, 2); }},
    {"reversed", [](const Dims& shape) { return scaled_strides(shape, -1); }},
}};

constexpr std::array types{f32, bf16, f16, f8_e4m3, f8_e5m2, s32, s8, u8, s4, u4, s64};

// What to plan. Every operator is given the shape that it keeps.
struct Case {
    DataType input = f32;
    std::optional<DataType> result{};
    Arrangement arrangement = arrangements.front();
    std::string target = "interpreter";  // Empty for a GPU.

    [[nodiscard]] Layout layout() const { return arrangement.layout({2, 4, 4, 4}); }
    [[nodiscard]] Tensor src() const { return {input, layout()}; }
    [[nodiscard]] Tensor filters() const { return Tensor::dense(input, {4, 4, 3, 3}); }

    [[nodiscard]] Output dst() const {
        Output output = layout();
        output.type = result;
        return output;
    }

    // That of a gradient's forward operator.
    [[nodiscard]] Case forward() const { return {input, input, arrangement}; }

    template <class Operator>
    [[nodiscard]] bool plans(const Operator& operation) const {
        static const gpu::Device device("opencl");
        try {
            if (!target.empty()) return static_cast<bool>(plan(operation, {.target = target}));
            if constexpr (requires { gpu::plan(operation, device); })
                return static_cast<bool>(gpu::plan(operation, device));
        } catch (const Error& error) {
            if (error.kind() != Error::Kind::unsupported) throw;
        }
        return false;
    }
};

using Plans = std::function<bool(const Case&)>;

// The names of the items for which something holds, or "all".
template <class Items, class Name, class Holds>
std::string list(const Items& items, const Name& name, const Holds& holds) {
    std::string names;
    std::size_t count = 0;
    for (const auto& item : items) {
        if (holds(item)) names += (count++ == 0 ? "" : ", ") + std::string(name(item));
    }
    const std::string_view both = "f8_e4m3, f8_e5m2";
    if (const auto at = names.find(both); at != std::string::npos)
        names.replace(at, both.size(), "f8");
    return count == items.size() ? "all" : names;
}

void print_row(const std::string& name, const Plans& plans) {
    const auto list_types = [](const std::function<bool(DataType)>& holds) {
        return list(types, [](DataType type) { return name_of(type); }, holds);
    };
    std::vector<DataType> taken;
    const std::string inputs = list_types([&](DataType type) {
        if (!plans({type})) return false;
        taken.push_back(type);
        return true;
    });
    const std::string results = list_types([&](DataType type) { return plans({f32, type}); });
    const std::string layouts =
        list(arrangements, std::mem_fn(&Arrangement::name),
             [&](const Arrangement& each) { return plans({.arrangement = each}); });
    const std::string targets =
        list(machine().targets, std::mem_fn(&TargetInfo::name), [&](const TargetInfo& each) {
            return std::ranges::all_of(
                taken, [&](DataType type) { return plans({.input = type, .target = each.name}); });
        });
    const std::string on_gpu =
        list_types([&](DataType type) { return plans({.input = type, .target = ""}); });
    std::cout << "| " << name << " | " << inputs << " | " << results << " | " << layouts << " | "
              << targets << " | " << on_gpu << " |\n";
}

// `make` gives the operator of a Case.
template <class Make>
void print(const std::string& name, Make make) {
    print_row(name, [=](const Case& given) { return given.plans(make(given)); });
}

// The same, and then its gradient with respect to src.
template <template <class> class Gradient, class Make>
void print_with(const std::string& name, Make make) {
    print(name, make);
    print("↳ gradient", [=](const Case& given) {
        const auto forward = make(given.forward());
        return Gradient<std::decay_t<decltype(forward)>>{.forward = forward,
                                                         .src_gradient = given.dst()};
    });
}

template <class Operator>
void print_convolution(const std::string& name) {
    const auto make = [](const Case& c) {
        return Operator{.src = c.src(), .weights = c.filters(), .dst = c.dst(), .padding = {1}};
    };
    print_with<SrcGradient>(name, make);
    print("↳ of the weights", [=](const Case& c) {
        WeightsGradient<Operator> gradient{.forward = make(c.forward())};
        gradient.weights_gradient.type = c.result;
        return gradient;
    });
}

template <class Operator>
Operator plain(const Case& c) {
    return {.src = c.src(), .dst = c.dst()};
}

void print_table() {
    std::cout << "| Operator | Inputs | Result | Layouts | Targets | Inputs on a GPU |\n"
                 "|---|---|---|---|---|---|\n";
    print_convolution<Convolution>("`Convolution`");
    print_convolution<TransposedConvolution>("`TransposedConvolution`");
    print("`Matmul`", [](const Case& c) { return Matmul{c.src(), c.src(), c.dst()}; });
    print("↳ the weights, by f32",
          [](const Case& c) { return Matmul{{f32, c.layout()}, c.src(), c.dst()}; });
    print("`Attention`",
          [](const Case& c) { return Attention{c.src(), c.src(), c.src(), c.dst()}; });
    print_with<SrcGradient>("`Softmax`", plain<Softmax>);
    print_with<Gradients>("`LayerNormalization`", plain<LayerNormalization>);
    print_with<Gradients>("`RmsNormalization`", plain<RmsNormalization>);
    print_with<Gradients>("`GroupNormalization`", plain<GroupNormalization>);
    print_with<Gradients>("`BatchNormalization`", plain<BatchNormalization>);
    print("`Reduction`", [](const Case& c) {
        Reduction reduction{.src = c.src(), .dst = c.arrangement.layout({2, 4, 4}), .axes = {3}};
        reduction.dst.type = c.result;
        return reduction;
    });
    print_with<SrcGradient>("`Pooling`", [](const Case& c) {
        return Pooling{.src = c.src(),
                       .dst = c.dst(),
                       .kind = Pooling::Kind::average,
                       .window = {3},
                       .stride = {1},
                       .padding = {1}};
    });
    print_with<SrcGradient>("`Resampling`", [](const Case& c) {
        return Resampling{.src = c.src(), .dst = c.dst(), .output_size = {4}};
    });
    print_with<SrcGradient>("`LocalResponseNorm`", [](const Case& c) {
        return LocalResponseNorm{.src = c.src(), .dst = c.dst(), .size = 3};
    });
    print_with<SrcGradient>("`Elementwise`",
                            [](const Case& c) { return Elementwise{c.src(), c.dst(), {relu()}}; });
    print("`Select`",
          [](const Case& c) { return Select{{u8, c.layout()}, c.src(), c.src(), c.dst()}; });
    print("`Sum`",
          [](const Case& c) { return Sum{.sources = {c.src(), c.src()}, .dst = c.dst()}; });
    print_with<Gradients>("`Prelu`",
                          [](const Case& c) { return Prelu{c.src(), c.src(), c.dst()}; });
    print("`Concat`", [](const Case& c) {
        const Tensor half{c.input, c.arrangement.layout({1, 4, 4, 4})};
        return Concat{.sources = {half, half}, .dst = c.dst()};
    });
    print_with<SrcGradient>("`Shuffle`",
                            [](const Case& c) { return Shuffle{c.src(), c.dst(), 2}; });
    print("`Reorder`", plain<Reorder>);
}

}  // namespace
}  // namespace lanewise

int main() {
    try {
        lanewise::print_table();
    } catch (const std::exception& error) {
        std::cerr << error.what() << '\n';
        return 1;
    }
}
