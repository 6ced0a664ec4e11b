// Classifies a photo with ResNet-50. Lanewise's part is in classifier.cpp.

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cmath>

#include "classifier.hpp"
#include "config.hpp"
#include "report.hpp"
#include "safetensors.hpp"
#include "seeded.hpp"

namespace resnet50 {
namespace {

struct Options {
    std::string photo;
    std::string model;
    std::string labels;
    std::string read_input;
    std::string write_input;
    std::string write_logits;
    int threads = lanewise::OpenMpExecutor().threads();
    int runs = 10;
    lanewise::PlanOptions plan;
};

void declare(CLI::App& app, Options& options) {
    auto* photo = app.add_option("photo", options.photo, "A JPEG or PNG file");
    app.add_option("--model", options.model,
                   "A folder with timm's config.json and model.safetensors; without it the "
                   "weights are seeded, for timing only");
    app.add_option("--labels", options.labels, "A JSON file whose id2label names the classes");
    app.add_option("--threads", options.threads, "By default as many as OpenMP has")
        ->check(CLI::Range(1, 1024));
    app.add_option("--runs", options.runs, "Passes through the network; the fastest is shown")
        ->check(CLI::Range(1, 1'000'000))
        ->capture_default_str();
    app.add_option("--target", options.plan.target, "An instruction set, such as avx2");
    app.add_option("--read-input", options.read_input,
                   "In place of a photo: the normalised input, as raw f32 (height, width, 3)")
        ->excludes(photo);
    app.add_option("--write-input", options.write_input, "Save the input in that form");
    app.add_option("--write-logits", options.write_logits, "Save the logits as raw f32");
}

std::vector<float> load_input(const Options& options, const Preprocessing& preprocessing) {
    const std::int64_t elements = preprocessing.side * preprocessing.side * 3;
    if (!options.photo.empty()) return preprocess(read_photo(options.photo), preprocessing);
    if (!options.read_input.empty()) return read_floats(options.read_input, elements);
    if (options.model.empty()) return seeded_input(elements);
    throw std::invalid_argument("--model needs a photo to classify, or --read-input");
}

PassTimes fastest_pass(Classifier& classifier, int runs) {
    PassTimes fastest = classifier.run();
    for (int run = 1; run < runs; ++run) {
        fastest = std::ranges::min(fastest, classifier.run(), {}, &PassTimes::total);
    }
    return fastest;
}

void classify(const Options& options) {
    const Path model = options.model;
    const bool seeded = model.empty();
    const Preprocessing preprocessing =
        seeded ? Preprocessing{} : read_preprocessing(model / "config.json");
    const std::vector<float> input = load_input(options, preprocessing);
    if (!options.write_input.empty()) write_floats(options.write_input, input);
    const std::vector<std::string> labels =
        options.labels.empty() ? std::vector<std::string>{} : read_labels(options.labels);
    const Network network =
        describe_network(seeded ? seeded_parameters : open_safetensors(model / "model.safetensors"),
                         preprocessing.side);

    Classifier classifier(network, options.threads, options.plan);
    std::ranges::copy(input, classifier.input().begin());
    const PassTimes pass = fastest_pass(classifier, options.runs);
    if (!std::ranges::all_of(classifier.logits(), [](float x) { return std::isfinite(x); })) {
        throw std::runtime_error("the logits are not finite: the weights or the input are damaged");
    }
    if (!options.write_logits.empty()) write_floats(options.write_logits, classifier.logits());

    if (seeded) {
        fmt::print("The weights are seeded, for timing only, so there are no labels.\n");
    } else {
        print_top_five(classifier.probabilities(), labels);
    }
    fmt::print("\nResNet-50 on {}: {}, {} thread{}, best of {}\n\n", lanewise::machine().cpu,
               classifier.plan(0).target(), options.threads, options.threads == 1 ? "" : "s",
               options.runs);
    print_times(network, classifier, pass);
}

}  // namespace
}  // namespace resnet50

int main(int argc, char** argv) try {
    CLI::App app("Classifies a photo with ResNet-50, and shows where the time went.", "resnet50");
    resnet50::Options options;
    resnet50::declare(app, options);
    CLI11_PARSE(app, argc, argv);
    resnet50::classify(options);
} catch (const std::exception& error) {
    fmt::print(stderr, "error: {}\n", error.what());
    return 1;
}
