#include "cpu/kernels/winograd.hpp"

#include <cmath>
#include <utility>

#include "core/text.hpp"

// Toom-Cook at the points 0, +p and -p for a few p, and infinity. Each pair of opposite points
// shares its even and odd parts. A 6 x 6 patch outnumbers the registers, so part of it waits on the
// stack between the two passes.
namespace lanewise::cpu {
namespace {

using namespace jit;
using Line = std::vector<Vec>;
using Polynomial = std::vector<double>;  // In x^2, the constant first.

// For 6 pixels, 3/4 and 3/2 give a third of the error of the textbook's 1 and 2. Being short binary
// fractions, all keep the coefficients of A and B exact.
std::vector<double> positive_points(WinogradAxis axis) {
    if (axis.size() == 4) return {1};
    return axis.size() == 6 ? std::vector{0.75, 1.5} : std::vector{0.5, 1.0, 2.0};
}

// The product of (x^2 - p^2) over the points other than `skipped`.
Polynomial vanishing(const std::vector<double>& points, double skipped = 0) {
    Polynomial product{1};
    for (const double p : points) {
        if (p == skipped) continue;
        product.insert(product.begin(), 0);
        for (std::size_t i = 0; i + 1 < product.size(); ++i) product[i] -= p * p * product[i + 1];
    }
    return product;
}

double evaluate(const Polynomial& polynomial, double x) {
    double value = 0;
    for (auto c = polynomial.rbegin(); c != polynomial.rend(); ++c) value = value * x * x + *c;
    return value;
}

Vec scaled(Vec x, double factor) { return factor == 1 ? x : x * static_cast<float>(factor); }

Vec add_scaled(Builder& b, Vec sum, Vec x, double factor) {
    if (std::abs(factor) == 1) return factor > 0 ? sum + x : sum - x;
    return b.fma(x, static_cast<float>(factor), sum);
}

// A monic polynomial's coefficients times every second value of d, from `first` on.
Vec weigh(Builder& b, const Polynomial& monic, const Line& d, std::size_t first) {
    Vec sum = d[first + 2 * (monic.size() - 1)];
    for (std::size_t i = monic.size() - 1; i-- > 0;) {
        sum = add_scaled(b, sum, d[first + 2 * i], monic[i]);
    }
    return sum;
}

// B^T d: the row of a point holds the coefficients of the polynomial that vanishes at all others.
Line transform_input(Builder& b, WinogradAxis axis, const Line& d) {
    const std::vector<double> points = positive_points(axis);
    Line result{weigh(b, vanishing(points), d, 0)};
    for (const double p : points) {
        const Vec odd = weigh(b, vanishing(points, p), d, 1);
        const Vec even = weigh(b, vanishing(points, p), d, 2);
        result.push_back(add_scaled(b, even, odd, p));
        result.push_back(add_scaled(b, even, odd, -p));
    }
    result.push_back(weigh(b, vanishing(points), d, 1));
    return result;
}

// One over the value, at a point, of that point's row of B^T.
double filter_factor(const std::vector<double>& points, double p) {
    return 1 / (2 * p * p * evaluate(vanishing(points, p), p));
}

// A y: the polynomial with these coefficients, at each point.
Line at_points(Builder& b, WinogradAxis axis, const Line& y) {
    Line result{y.front()};
    for (const double p : positive_points(axis)) {
        const auto every_second = [&](std::size_t first) {
            Vec sum = y[first];
            for (std::size_t i = first + 2; i < y.size(); i += 2)
                sum = add_scaled(b, sum, y[i], std::pow(p, static_cast<double>(i - first)));
            return sum;
        };
        const Vec even = every_second(0);
        const Vec odd = every_second(1);
        result.push_back(add_scaled(b, even, odd, p));
        result.push_back(add_scaled(b, even, odd, -p));
    }
    result.push_back(y.back());
    return result;
}

// G g: the filter's polynomial at each point, times that point's factor.
Line transform_filter(Builder& b, WinogradAxis axis, const Line& g) {
    const std::vector<double> points = positive_points(axis);
    Line result = at_points(b, axis, g);
    result[0] = scaled(result[0], 1 / vanishing(points).front());
    for (std::size_t i = 1; i + 1 < result.size(); ++i)
        result[i] = scaled(result[i], filter_factor(points, points[(i - 1) / 2]));
    return result;
}

// A^T m: output i weighs each point by its i-th power.
Line transform_output(Builder& b, WinogradAxis axis, const Line& m) {
    const std::vector<double> points = positive_points(axis);
    std::array<Line, 2> by_parity;
    for (std::size_t pair = 0; pair < points.size(); ++pair) {
        by_parity[0].push_back(m[1 + 2 * pair] + m[2 + 2 * pair]);
        by_parity[1].push_back(m[1 + 2 * pair] - m[2 + 2 * pair]);
    }
    Line result;
    for (int i = 0; i < axis.outputs; ++i) {
        const bool is_end = i == 0 || i + 1 == axis.outputs;
        Vec sum = i == 0 ? m.front() : m.back();
        for (std::size_t pair = 0; pair < points.size(); ++pair) {
            const Vec part = by_parity[i % 2][pair];
            const double power = std::pow(points[pair], i);
            sum = pair == 0 && !is_end ? scaled(part, power) : add_scaled(b, sum, part, power);
        }
        result.push_back(sum);
    }
    return result;
}

// G^T m, for three taps.
Line transform_filter_gradient(Builder& b, WinogradAxis axis, const Line& m) {
    const std::vector<double> points = positive_points(axis);
    Line result{scaled(m.front(), 1 / vanishing(points).front()), 0.0F, m.back()};
    for (std::size_t pair = 0; pair < points.size(); ++pair) {
        const double p = points[pair];
        const double factor = filter_factor(points, p);
        const Vec even = m[1 + 2 * pair] + m[2 + 2 * pair];
        const Vec odd = m[1 + 2 * pair] - m[2 + 2 * pair];
        result[0] = add_scaled(b, result[0], even, factor);
        result[1] = pair == 0 ? scaled(odd, factor * p) : add_scaled(b, result[1], odd, factor * p);
        result[2] = add_scaled(b, result[2], even, factor * p * p);
    }
    return result;
}

// One of the above along one axis, and how many values it takes.
struct Pass {
    Line (*transform)(Builder&, WinogradAxis, const Line&);
    WinogradAxis axis;
    int size;

    Line operator()(Builder& b, const Line& line) const {
        return axis.size() == 1 ? line : transform(b, axis, line);
    }
};

// Transforms a rectangle of values along both axes. It calls read(row, column) column by column,
// and then write(row, line) for each of the first `wanted` rows of the result.
void transform_rectangle(Builder& b, const Pass& down, const Pass& across,
                         const std::function<Vec(int, int)>& read,
                         const std::function<void(int, const Line&)>& write,
                         Int wanted = index_limit) {
    std::vector<Line> columns;
    for (int column = 0; column < across.size; ++column) {
        Line line;
        for (int row = 0; row < down.size; ++row) line.push_back(read(row, column));
        columns.push_back(down(b, line));
    }
    for (int row = 0; row < std::ssize(columns.front()); ++row) {
        Line line;
        for (const Line& column : columns) line.push_back(column[row]);
        b.when(row == 0 ? Condition{} : wanted > row, [&] { write(row, across(b, line)); });
    }
}

// Undoes the transform of a tile whose positions `read` gives in order.
void transform_back(Builder& b, const WinogradTile& tile, decltype(Pass::transform) transform,
                    const std::function<Vec()>& read,
                    const std::function<void(int, const Line&)>& write, Int wanted = index_limit) {
    transform_rectangle(
        b, {transform, tile.height, tile.height.size()}, {transform, tile.width, tile.width.size()},
        [&](int, int) { return read(); }, write, wanted);
}

// A transform walks more streams than the hardware follows.
void prefetch_next_line(Builder& b, const Address& address) {
    if (b.target().prefetch_streams) b.prefetch(address.plus(cache_line), 1);
}

// Stores each line that it is given at the next positions.
auto position_writer(Builder& b, Int first, Int stride) {
    return [&b, at = first, stride](int, const Line& line) mutable {
        for (const Vec& value : line) {
            b.store(at, value);
            prefetch_next_line(b, at);
            at = at + stride;
        }
    };
}

// Transforms a rectangle of pixels, for each vector of their channels. The positions go down each
// column in turn, as transform_back reads them.
void transform_pixels(Builder& b, const WinogradInput& spec, decltype(Pass::transform) transform,
                      int height, int width, bool sums_pixels = false) {
    using Arguments = WinogradInput::Arguments;
    const IntVariable src = b.variable(b.argument(&Arguments::src));
    const IntVariable dst = b.variable(b.argument(&Arguments::dst));
    const Int offsets = b.argument(&Arguments::offsets);
    const Int stride = b.argument(&Arguments::position_stride);
    const auto transform_vector = [&](int channels) {
        Vec sum;
        const auto read = [&](int x, int y) {
            const Int offset = b.load_scalar({offsets, (y * width + x) * Index{sizeof(Index)}});
            prefetch_next_line(b, {src, offset, 0});
            const Vec pixel = b.load_f32({src, offset, 0}, {spec.type, channels});
            if (sums_pixels) sum = x + y == 0 ? pixel : sum + pixel;
            return pixel;
        };
        transform_rectangle(b, {transform, spec.tile.width, width},
                            {transform, spec.tile.height, height}, read,
                            position_writer(b, dst, stride));
        if (!sums_pixels) return;
        const Int total = dst + stride * spec.tile.positions();
        b.store(total, sum + b.load(total));
    };
    b.repeat(b.argument(&Arguments::vectors), [&] {
        transform_vector(b.lanes());
        src += b.lanes() * bytes_of(spec.type);
        dst += b.vector_bytes();
    });
    if (spec.tail > 0) transform_vector(spec.tail);
}

}  // namespace

std::string WinogradTile::name() const {
    return text("F({}x{},{}x{})", height.outputs, width.outputs, height.taps, width.taps);
}

std::string WinogradInput::name() const {
    return text("winograd input {} {} tail {}", tile.name(), name_of(type), tail);
}

void WinogradInput::generate(Builder& b) const {
    transform_pixels(b, *this, transform_input, tile.height.size(), tile.width.size());
}

std::string WinogradFilter::name() const { return text("winograd filter {}", tile.name()); }

void WinogradFilter::generate(Builder& b) const {
    transform_pixels(b, {tile}, transform_filter, tile.height.taps, tile.width.taps);
}

std::string WinogradOutput::name() const {
    return text("winograd output {}{} tail {} {}", tile.name(), cut ? " cut" : "", tail,
                epilogue.name());
}

// A line is stored from right to left. So its pixels beyond the edge can take the place of the last
// one inside, which then overwrites them.
void WinogradOutput::generate(Builder& b) const {
    const IntVariable src = b.variable(b.argument(&Arguments::src));
    const IntVariable column = b.variable(0);
    const Int stride = b.argument(&Arguments::position_stride);
    const Int views = b.argument(&Arguments::views);
    const Int height = cut ? b.argument(&Arguments::height) : tile.height.outputs;
    const Int last = b.argument(&Arguments::width) - 1;
    const auto transform = [&](int channels) {
        Int at = src;
        const auto read = [&] {
            prefetch_next_line(b, at);
            return b.load(std::exchange(at, at + stride));
        };
        const auto write = [&](int y, const Line& line) {
            const auto pixel = [&](int, Address view, int from_right) {
                const Index x = tile.width.outputs - 1 - from_right;
                return b.load_scalar(Builder::member(view, &View::line_stride)) * y +
                       b.load_scalar(Builder::member(view, &View::row_stride)) *
                           (cut && x > 0 ? b.scalar_minimum(last, x) : x);
            };
            epilogue.generate(b, {.rows = tile.width.outputs,
                                  .columns = channels,
                                  .values = {line.rbegin(), line.rend()},
                                  .views = views,
                                  .first_column = column,
                                  .row_offset = pixel});
        };
        transform_back(b, tile, transform_output, read, write, height);
    };
    b.repeat(b.argument(&Arguments::vectors), [&] {
        transform(b.lanes());
        src += b.vector_bytes();
        column += b.lanes();
    });
    if (tail > 0) transform(tail);
}

std::string WinogradOutputGradient::name() const {
    return text("winograd output gradient {} tail {}{}", tile.name(), tail,
                sums_pixels ? " summed" : "");
}

void WinogradOutputGradient::generate(Builder& b) const {
    transform_pixels(b, {tile, tail}, at_points, tile.height.outputs, tile.width.outputs,
                     sums_pixels);
}

std::string WinogradFilterGradient::name() const {
    return text("winograd filter gradient {} of {} vectors", tile.name(), vectors);
}

// A square is read whole before its taps are written, and they reach no later square.
void WinogradFilterGradient::generate(Builder& b) const {
    const Index line_bytes = vectors * b.vector_bytes();
    const IntVariable src = b.variable(b.argument(&Arguments::sums));
    const IntVariable dst = b.variable(b.argument(&Arguments::sums));
    Index position = 0;
    const auto read = [&] { return b.load({src, position++ * line_bytes}); };
    const auto write = [&](int y, const Line& line) {
        for (int x = 0; x < 3; ++x) b.store({dst, (y * 3 + x) * line_bytes}, line[x]);
    };
    b.repeat(b.argument(&Arguments::rows), [&] {
        b.repeat(vectors, [&] {
            position = 0;
            transform_back(b, tile, transform_filter_gradient, read, write);
            src += b.vector_bytes();
            dst += b.vector_bytes();
        });
        src += (tile.positions() - 1) * line_bytes;
        dst += (tile.height.taps * tile.width.taps - 1) * line_bytes;
    });
}

}  // namespace lanewise::cpu
