#include "workload/workload.hpp"

#include <algorithm>

#include "common/agreement.hpp"
#include "common/elements.hpp"
#include "lanewise/lanewise.hpp"
#include "support/scratch.hpp"
#include "workload/statement.hpp"

namespace lanewise::test {
namespace {

using cli::read_workloads;
using cli::Words;

cli::Problem problem_of(const std::string& line) {
    return read_workloads({line}).at(0).problems.at(0);
}

template <class Operator>
Operator operator_of(const std::string& line) {
    return std::any_cast<Operator>(problem_of(line).op);
}

Words texts_of(const Words& arguments, const std::string& folder = {}) {
    Words texts;
    for (const cli::Workload& workload : read_workloads(arguments, folder)) {
        for (const cli::Problem& problem : workload.problems) texts.push_back(problem.text);
    }
    return texts;
}

std::string error_of(const Words& arguments, const std::string& folder = {}) {
    try {
        texts_of(arguments, folder);
    } catch (const std::runtime_error& error) {
        return error.what();
    }
    return "(no error)";
}

TEST(Workload, ReadsAConvolution) {
    const std::string line =
        "conv n=2 ic=6 oc=4 g=2 in=9x11 k=3x1 stride=2 pad=1x0 padr=2x0 dil=1x3 algorithm=direct";
    const auto op = operator_of<Convolution>(line);
    EXPECT_EQ(op.src, Tensor::channels_last(f32, {2, 6, 9, 11}));
    EXPECT_EQ(op.weights, Tensor::dense(f32, {4, 3, 3, 1}));
    EXPECT_EQ(op.groups, 2);
    EXPECT_EQ(op.stride, Dims{2});
    EXPECT_EQ(op.padding, (Dims{1, 0}));
    EXPECT_EQ(op.padding_end, (Dims{2, 0}));
    EXPECT_EQ(op.dilation, (Dims{1, 3}));
    EXPECT_EQ(op.algorithm, Algorithm::direct);
    EXPECT_TRUE(op.constant_weights);
    ASSERT_EQ(op.epilogue.size(), 1U);
    EXPECT_EQ(op.epilogue[0].kind, Step::Kind::bias);
}

TEST(Workload, CountsOperationsAndBytes) {
    const cli::Problem problem = problem_of("conv ic=6 oc=4 g=2 in=5x5 k=3 count=7");
    const Plan plan = problem.plan();
    EXPECT_EQ(problem.count, 7);
    EXPECT_EQ(problem.operations(plan), 2 * (4 * 3 * 3) * (3 * 3 * 3));
    EXPECT_EQ(cli::bytes_of(plan.parameters()), 4 * (6 * 25 + 4 * 27 + 4 + 4 * 9));
}

TEST(Workload, ReadsTheGradientsOfAConvolution) {
    const std::string line = "conv ic=6 oc=4 g=2 in=5x5 k=3 layout=nchw8c ";
    const cli::Problem data = problem_of(line + "dir=bwd weights=plain");
    const Tensor src_gradient = data.plan().dst();
    EXPECT_EQ(src_gradient, Tensor::channels_blocked(f32, {1, 6, 5, 5}, 8));
    EXPECT_EQ(data.plan().tensor(Role::dst_gradient),
              Tensor::channels_blocked(f32, {1, 4, 3, 3}, 8));
    EXPECT_FALSE(data.packs_weights);
    EXPECT_EQ(data.operations(data.plan()), 2 * (4 * 3 * 3) * (3 * 3 * 3));

    const cli::Problem filters = problem_of(line + "dir=bwd_w");
    EXPECT_EQ(filters.plan().dst(), Tensor::dense(f32, {4, 3, 3, 3}));
    EXPECT_EQ(filters.plan().tensor(Role::bias_gradient), Tensor::dense(f32, {4}));
    EXPECT_FALSE(
        operator_of<WeightsGradient<Convolution>>(line + "dir=bwd_w bias=0").bias_gradient);
}

TEST(Workload, GivesTheResultTheLayoutOfTheSource) {
    EXPECT_EQ(problem_of("conv ic=1 oc=4 in=5x5 k=1 layout=nchw").plan().dst(),
              Tensor::dense(f32, {1, 4, 5, 5}));
    EXPECT_EQ(problem_of("conv ic=1 oc=4 in=5x5 k=1").plan().dst(),
              Tensor::channels_last(f32, {1, 4, 5, 5}));
    EXPECT_EQ(problem_of("pool c=3 in=4x4 k=2 layout=nchw8c").plan().dst(),
              Tensor::channels_blocked(f32, {1, 3, 3, 3}, 8));
}

TEST(Workload, ReadsTheParametersOfSteps) {
    const auto op = operator_of<Convolution>(
        "conv ic=2 oc=4 in=5x5 k=3 bias=0 post=clip:-inf:6,hard_sigmoid:0.2,add_dst,prelu");
    ASSERT_EQ(op.epilogue.size(), 4U);
    EXPECT_EQ(op.epilogue[0].to_string(), "clip(-inf, 6)");
    EXPECT_EQ(op.epilogue[1].to_string(), "hard_sigmoid(0.2, 0.5)");
    EXPECT_EQ(op.epilogue[2].to_string(), "add_dst(1)");
    EXPECT_EQ(op.epilogue[3].operand, Tensor::dense(f32, {1, 4, 1, 1}));
}

TEST(Workload, ReadsAnEpilogueInOrder) {
    const auto op = operator_of<Convolution>("conv ic=2 oc=4 in=5x5 k=3 bias=0 post=add,relu");
    ASSERT_EQ(op.epilogue.size(), 2U);
    EXPECT_EQ(op.epilogue[0].operand, Tensor::channels_last(f32, {1, 4, 3, 3}));
    EXPECT_EQ(op.epilogue[1].kind, Step::Kind::relu);
}

TEST(Workload, PacksAMatmulsWeightsUnlessItHasABatch) {
    const auto single = operator_of<Matmul>("matmul m=2 k=3 n=4 dt=int8");
    EXPECT_EQ(single.src, Tensor::dense(u8, {2, 3}));
    EXPECT_EQ(single.weights, Tensor::dense(s8, {3, 4}));
    EXPECT_TRUE(single.constant_weights);
    EXPECT_TRUE(single.epilogue.empty());

    const auto batch = operator_of<Matmul>("matmul b=5 m=2 k=3 n=4 tb=1");
    EXPECT_EQ(batch.weights, Tensor::strided(f32, {5, 3, 4}, {12, 1, 3}));
    EXPECT_FALSE(batch.constant_weights);
}

TEST(Workload, ReadsAQuantizedMatmul) {
    const auto op = operator_of<Matmul>(
        "matmul m=1 k=8 n=6 weights_dt=u4 group=4 scale_dt=f16 zp_dt=u8 weights=plain "
        "quantize_rows=1");
    EXPECT_EQ(op.weights, Tensor::dense(u4, {8, 6}));
    EXPECT_EQ(op.weights_quantization.scales, Tensor::dense(f16, {2, 6}));
    EXPECT_EQ(op.weights_quantization.zero_points, Tensor::dense(u8, {2, 6}));
    EXPECT_TRUE(op.quantize_rows);
    EXPECT_FALSE(op.constant_weights);
}

TEST(Workload, ReadsAttention) {
    const auto op = operator_of<Attention>(
        "attention heads=4 kv_heads=2 q=3 kv=5 d=8 dv=6 causal=1 mask=padding layout=bthd");
    EXPECT_EQ(op.query.shape(), (Dims{1, 4, 3, 8}));
    EXPECT_EQ(op.value, Tensor::strided(f32, {1, 2, 5, 6}, {0, 6, 12, 1}));
    EXPECT_EQ(op.mask, Tensor::dense(u8, {1, 1, 1, 5}));
    EXPECT_EQ(op.causal, Attention::Causal::bottom_right);
}

TEST(Workload, ReadsPoolingSoftmaxAndReorder) {
    const auto pooling = operator_of<Pooling>("pool c=3 in=8x8 k=3 dil=2 ceil=1 alg=avg_pad");
    EXPECT_EQ(pooling.kind, Pooling::Kind::average_with_padding);
    EXPECT_EQ(pooling.stride, Dims{1});
    EXPECT_EQ(pooling.dilation, Dims{2});
    EXPECT_TRUE(pooling.ceil_mode);

    const auto softmax = operator_of<Softmax>("softmax dims=2x3x4 axis=1 log=1");
    EXPECT_EQ(softmax.src, Tensor::dense(f32, {2, 3, 4}));
    EXPECT_EQ(softmax.axis, 1);
    EXPECT_TRUE(softmax.log);

    const auto reorder = operator_of<Reorder>("reorder dims=2x3x4 from=cab to=nhwc to_dt=u8");
    EXPECT_EQ(reorder.src, Tensor::strided(f32, {2, 3, 4}, {3, 1, 6}));
    EXPECT_EQ(reorder.dst.type, u8);
    EXPECT_EQ(reorder.dst.layout, Layout::channels_last({2, 3, 4}));
}

TEST(Workload, ReadsReductionsAndNormalizations) {
    const auto reduction = operator_of<Reduction>("reduce dims=2x3x4 axes=0x2 alg=norm p=3");
    EXPECT_EQ(reduction.kind, Reduction::Kind::norm);
    EXPECT_EQ(reduction.axes, (Dims{0, 2}));
    EXPECT_EQ(reduction.p, 3);

    const auto rms = operator_of<RmsNormalization>("rms_norm dims=2x3x4 axis=1 to_dt=s8");
    EXPECT_EQ(rms.weights, Tensor::dense(f32, {3, 4}));
    EXPECT_FALSE(rms.bias);
    EXPECT_EQ(rms.dst.type, s8);

    const auto batch = operator_of<Gradients<BatchNormalization>>("batch_norm n=2 c=3 dir=bwd");
    EXPECT_EQ(batch.forward.statistics, Statistics::written);
    EXPECT_TRUE(batch.weights_gradient && batch.bias_gradient);
}

TEST(Workload, QuantisesAConvolutionOfInt8) {
    const auto op = operator_of<Convolution>("conv ic=2 oc=4 in=5x5 k=3 dt=int8");
    EXPECT_EQ(op.src.type, u8);
    EXPECT_EQ(op.weights.type, s8);
    EXPECT_EQ(op.dst.type, u8);
    EXPECT_EQ(op.weights_quantization.scales, Tensor::dense(f32, {4, 1, 1, 1}));
    EXPECT_EQ(operator_of<Matmul>("matmul m=2 k=3 n=4 dt=bf16").weights.type, bf16);
}

TEST(Workload, ReadsElementwiseOperatorsAndConcat) {
    const auto binary =
        operator_of<Elementwise>("binary dims=2x3x4 layout=nhwc alg=add other=1x3x1 post=relu");
    ASSERT_EQ(binary.epilogue.size(), 2U);
    EXPECT_EQ(binary.epilogue[0].operand, Tensor::dense(f32, {1, 3, 1}));
    EXPECT_EQ(operator_of<Concat>("concat dims=2x5 sizes=1x4").sources.at(1),
              Tensor::dense(f32, {2, 4}));
}

TEST(Workload, RunsTheForwardOperatorForAGradient) {
    const cli::Problem problem = problem_of("eltwise dims=99 alg=clip:2:3 dir=bwd from_dst=1");
    const cli::Tensors tensors(problem, problem.plan());
    const auto [least, most] = std::ranges::minmax(tensors.buffer(Role::forward_dst).as<float>());
    EXPECT_EQ(least, 2);
    EXPECT_EQ(most, 3);
}

TEST(Workload, HasRandomDataOfEveryType) {
    for (const DataType type : {f32, s32, s8, u8, bf16, f16, f8_e4m3, f8_e5m2, s4, u4, s64}) {
        const cli::Buffer buffer = cli::Buffer::random(Tensor::dense(type, {1000}), 1, 2, 7);
        std::vector<double> values(1000);
        for (int i = 0; i < 1000; ++i) values[i] = cli::read_element(buffer.data(), i, type);
        EXPECT_NEAR(std::ranges::min(values), 2.05, 0.06) << name_of(type);
        EXPECT_NEAR(std::ranges::max(values), 6.49, 0.51) << name_of(type);
    }
}

TEST(Workload, AllowsAPeerOneStepOfANarrowResult) {
    const cli::Problem problem = problem_of("reorder dims=1 to_dt=u8");
    const cli::Tensors tensors(problem, problem.plan());
    const auto agree = [&](int ours, int theirs, double tolerance) {
        std::uint8_t& dst = tensors.buffer(Role::dst).as<std::uint8_t>()[0];
        cli::check_agreement(
            tensors, {Role::dst}, tolerance, [&] { dst = ours; }, [&] { dst = theirs; });
    };
    EXPECT_NO_THROW(agree(7, 8, 4e-5));
    EXPECT_THROW(agree(7, 9, 4e-5), std::runtime_error);
    EXPECT_THROW(agree(7, 8, 0), std::runtime_error);
}

TEST(Workload, ReadsFilesAsEditorsSaveThem) {
    const std::string plain = "# two\nsoftmax dims=2x3\n\nmatmul m=1 n=2 k=3";
    std::string little_endian = "\xff\xfe";
    std::string big_endian = "\xfe\xff";
    for (const char c : plain) {
        little_endian += {c, '\0'};
        big_endian += {'\0', c};
    }

    const Scratch scratch;
    for (const std::string& bytes : Words{
             plain,
             "\xef\xbb\xbf" + plain,
             "\ufeffsoftmax dims=2x3\r\n\ufeff# joined\r\nmatmul m=1 n=2 k=3\r\n",
             little_endian,
             big_endian,
             "softmax dims=2x3\r\n \t\r\nmatmul m=1 n=2 k=3\r\n",
             "softmax dims=2x3 # rows\rmatmul m=1 n=2 k=3\r",
             "  SoftMax\tDIMS=2X3\nMATMUL  m = 1 n =2 k= 3 \n",
             "softmax\u00a0dims=2\u00d73\nmatmul m=1 n=2 k=3#\n",
         }) {
        EXPECT_EQ(texts_of({scratch.write("layers.txt", bytes)}),
                  (Words{"softmax dims=2x3", "matmul m=1 n=2 k=3"}))
            << bytes;
    }
}

TEST(Workload, NamesTheLineAndTheNearestKey) {
    const Scratch scratch;
    const std::string path = scratch.write(
        "layers.txt", "# one\r\n\r\npool c=1 in=4 k=2\r\npool c=1 in=4 k=2 strid=2\r\n");
    EXPECT_TRUE(contains(error_of({path}),
                         "layers.txt:4: unknown pool key 'strid'; did you mean 'stride'?"));
}

TEST(Workload, ExplainsEachMistakeInAProblem) {
    const std::vector<std::pair<std::string, std::string>> cases{
        {"cnv ic=1", "unknown operator 'cnv'; did you mean 'conv'?"},
        {"conv ic=1 oc=1 in=4 k=1 padding=1", "'padding'; did you mean 'pad'?"},
        {"conv ic=1 oc=1 in=4 k=1 zzz=1", "unknown conv key 'zzz' (known: ic, oc, in, k,"},
        {"conv ic=1 in=4 k=1", "conv lacks the key 'oc'"},
        {"conv ic=3 oc=4 g=2 in=4 k=1", "ic=3: must be a multiple of g=2"},
        {"conv ic=3 oc=4 g=0 in=4 k=1", "g=0: must be 1 or more"},
        {"conv ic=1 oc=1 in=4x4 k=1x1x1", "k=1x1x1: expected one number, or one for each axis"},
        {"conv ic=1 oc=1 in=4 k=1 post=glu", "unknown step of post 'glu'; did you mean 'elu'?"},
        {"conv ic=1 oc=1 in=4 k=1 post=clip:0", "post=clip:0: clip takes 2 numbers"},
        {"conv ic=1 oc=1 in=4 k=1 post=elu:1:2", "post=elu:1:2: elu takes 0 to 1 numbers"},
        {"conv ic=1 oc=1 in=4 k=1 post=pow:2x", "post=pow:2x: expected numbers after the colons"},
        {"conv ic=1 oc=1 in=4 k=1 dt=bf17", "unknown value of dt 'bf17'; did you mean 'bf16'?"},
        {"reorder dims=4 dir=bwd", "dir=bwd: reorder has only: fwd"},
        {"conv ic=1 oc=1 in=4 k=1 dir=bwd post=relu", "post=relu: only dir=fwd takes it"},
        {"matmul m=1 n=1 k=1 k=2", "the key 'k' is given twice"},
        {"matmul m=1 n=1 k=6 group=4", "group=4: it must divide k"},
        {"matmul m=1 n=1 k=6 zp_dt=u8", "zp_dt=u8: it needs the key 'group'"},
        {"matmul m=1 n=1 k", "expected key=value, but found 'k'"},
        {"matmul m= n=1 k=1", "expected key=value, but found 'm='"},
        {"matmul m=1,024 n=1 k=1", "m=1,024: expected whole numbers"},
        {"matmul m=2x2 n=1 k=1", "m=2x2: expected one number"},
        {"matmul m=99999999999999999999 n=1 k=1", "the number is too large"},
        {"matmul m=1 n=1 k=1 tb=2", "unknown value of tb '2'"},
        {"matmul m=1 n=1 k=1 count=0", "count=0: must be 1 or more"},
        {"pool c=1 in=4x k=1", "in=4x: expected whole numbers"},
        {"pool c=1 in=4 k=1 alg=avr", "did you mean 'avg'?"},
        {"softmax dims=4 axis=4294967296", "axis=4294967296: no tensor has this axis"},
        {"select dims=2x3 mask=2x1 other=1x%", "other=1x%: expected whole numbers"},
        {"reorder dims=2x3 to=bb", "to=bb: expected nchw, nhwc, nchw8c, nchw16c or an order of"},
    };
    for (const auto& [line, message] : cases) EXPECT_TRUE(contains(error_of({line}), message));
}

TEST(Workload, ExplainsWhatIsWrongWithAFile) {
    const Scratch scratch;
    EXPECT_TRUE(contains(error_of({scratch.path() + "/absent.txt"}), "there is no file"));
    EXPECT_TRUE(contains(error_of({scratch.write("a.txt", "# nothing\n")}), "holds no problem"));
    EXPECT_TRUE(contains(error_of({scratch.write("b.txt", "\x7f\x01\x02 \x03")}),
                         "b.txt:1: unknown operator '?\?\?'"));
    EXPECT_TRUE(contains(error_of({}), "name a problem"));
}

TEST(Workload, TakesAProblemAsOneWordOrSeveral) {
    const Words both{"matmul m=1 n=2 k=3", "softmax dims=4"};
    EXPECT_EQ(texts_of(both), both);
    EXPECT_EQ(texts_of({"matmul", "m=1", "n=2 k=3", "softmax", "dims=4"}), both);
}

TEST(Workload, AppliesASettingToTheOperatorsThatHaveItsKey) {
    const Scratch scratch;
    const std::string path = scratch.write("n=1.txt", "pool c=1 in=4 k=2 n=3\nsoftmax dims=4\n");
    EXPECT_EQ(texts_of({path, "n=8"}), (Words{"pool c=1 in=4 k=2 n=8", "softmax dims=4"}));
    EXPECT_EQ(texts_of({"log=1", path}), (Words{"pool c=1 in=4 k=2 n=3", "softmax dims=4 log=1"}));
    EXPECT_TRUE(contains(error_of({path, "axes=0"}), "unknown key 'axes'; did you mean 'axis'?"));
}

TEST(Workload, TellsAWorkloadFromAnOperatorOfItsName) {
    const Scratch scratch;
    std::ignore = scratch.write("softmax.txt", "softmax dims=4\n");
    std::ignore = scratch.write("network.txt", "softmax dims=5 count=2\n");
    const std::string& folder = scratch.path();

    EXPECT_EQ(texts_of({"softmax", "log=1"}, folder), Words{"softmax dims=4 log=1"});
    EXPECT_EQ(texts_of({"softmax", "dims=9"}, folder), Words{"softmax dims=9"});
    EXPECT_TRUE(contains(error_of({"netwrk"}, folder), "did you mean 'network'?"));

    const std::vector<cli::Workload> all = read_workloads({}, folder);
    ASSERT_EQ(all.size(), 2U);
    EXPECT_TRUE(all[0].is_network());
    EXPECT_FALSE(all[1].is_network());
}

TEST(Workload, PlansEveryStandardProblem) {
    const std::vector<cli::Workload> workloads = read_workloads({}, LANEWISE_WORKLOADS);
    EXPECT_GE(workloads.size(), 7U);
    for (const cli::Workload& workload : workloads) {
        for (const cli::Problem& problem : workload.problems) {
            EXPECT_GT(problem.plan().dst().elements(), 0) << problem.text;
        }
    }
}

}  // namespace
}  // namespace lanewise::test
