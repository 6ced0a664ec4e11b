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

// For m = 4, 3/4 and 3/2 give a third of the error of the textbook's 1 and 2. Being short binary
// fractions, they keep the coefficients of A and B exact.
std::vector<double> positive_points(int tile) {
    return tile == 2 ? std::vector{1.0} : std::vector{0.75, 1.5};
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
Line transform_input(Builder& b, const std::vector<double>& points, const Line& d) {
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

// G g: the filter's polynomial at each point, times that point's factor.
Line transform_filter(Builder& b, const std::vector<double>& points, const Line& g) {
    Line result{scaled(g[0], 1 / vanishing(points).front())};
    for (const double p : points) {
        const double factor = filter_factor(points, p);
        const Vec even = add_scaled(b, g[0], g[2], p * p);
        result.push_back(scaled(add_scaled(b, even, g[1], p), factor));
        result.push_back(scaled(add_scaled(b, even, g[1], -p), factor));
    }
    result.push_back(g[2]);
    return result;
}

// A^T m: output i weighs each point by its i-th power.
Line transform_output(Builder& b, const std::vector<double>& points, const Line& m) {
    std::array<Line, 2> by_parity;
    for (std::size_t pair = 0; pair < points.size(); ++pair) {
        by_parity[0].push_back(m[1 + 2 * pair] + m[2 + 2 * pair]);
        by_parity[1].push_back(m[1 + 2 * pair] - m[2 + 2 * pair]);
    }
    Line result;
    for (std::size_t i = 0; i + 2 < m.size(); ++i) {
        const bool is_end = i == 0 || i + 3 == m.size();
        Vec sum = i == 0 ? m.front() : m.back();
        for (std::size_t pair = 0; pair < points.size(); ++pair) {
            const Vec part = by_parity[i % 2][pair];
            const double power = std::pow(points[pair], static_cast<double>(i));
            sum = pair == 0 && !is_end ? scaled(part, power) : add_scaled(b, sum, part, power);
        }
        result.push_back(sum);
    }
    return result;
}

// A y: the polynomial with these coefficients, at each point.
Line transform_output_gradient(Builder& b, const std::vector<double>& points, const Line& y) {
    Line result{y.front()};
    for (const double p : points) {
        const auto every_second = [&](std::size_t first) {
            return y.size() == 2 ? y[first] : add_scaled(b, y[first], y[first + 2], p * p);
        };
        const Vec even = every_second(0);
        const Vec odd = every_second(1);
        result.push_back(add_scaled(b, even, odd, p));
        result.push_back(add_scaled(b, even, odd, -p));
    }
    result.push_back(y.back());
    return result;
}

// G^T m
Line transform_filter_gradient(Builder& b, const std::vector<double>& points, const Line& m) {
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

using Transform = Line (*)(Builder&, const std::vector<double>&, const Line&);

// Transforms a square of `size` values along both axes. It calls read(row, column) column by
// column, and then write(row, line) for each row of the result. With one axis there is a
// single column, and it is written as row 0.
void transform_square(Builder& b, int tile, int axes, Transform transform, int size,
                      const std::function<Vec(int, int)>& read,
                      const std::function<void(int, const Line&)>& write) {
    const std::vector<double> points = positive_points(tile);
    std::vector<Line> columns;
    for (int column = 0; column < size; ++column) {
        Line line;
        for (int row = 0; row < size; ++row) line.push_back(read(row, column));
        columns.push_back(transform(b, points, line));
        if (axes == 1) {
            write(0, columns.front());
            return;
        }
    }
    for (int row = 0; row < std::ssize(columns.front()); ++row) {
        Line line;
        for (const Line& column : columns) line.push_back(column[row]);
        write(row, transform(b, points, line));
    }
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

Index positions(Index side, int axes) { return axes == 1 ? side : side * side; }

// Transforms a square of `size` pixels, for each vector of their channels.
void transform_pixels(Builder& b, const WinogradInput& spec, Transform transform, int size,
                      bool sums_pixels) {
    using Arguments = WinogradInput::Arguments;
    const IntVariable src = b.variable(b.argument(&Arguments::src));
    const IntVariable dst = b.variable(b.argument(&Arguments::dst));
    const Int offsets = b.argument(&Arguments::offsets);
    const Int stride = b.argument(&Arguments::position_stride);
    const auto transform_vector = [&](int channels) {
        Vec sum;
        const auto read = [&](int x, int y) {
            const Int offset = b.load_scalar({offsets, (y * size + x) * Index{sizeof(Index)}});
            prefetch_next_line(b, {src, offset, 0});
            const Vec pixel = b.load_f32({src, offset, 0}, {spec.type, channels});
            if (sums_pixels) sum = x + y == 0 ? pixel : sum + pixel;
            return pixel;
        };
        transform_square(b, spec.tile, spec.axes, transform, size, read,
                         position_writer(b, dst, stride));
        if (!sums_pixels) return;
        const Int total = dst + stride * positions(spec.tile + 2, spec.axes);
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

// The output transform reads the positions in order, which is column by column of its square. So
// the other two, which write row by row, take their squares transposed.

std::string WinogradInput::name() const {
    return text("winograd{} {}d input {} tail {}", tile, axes, name_of(type), tail);
}

void WinogradInput::generate(Builder& b) const {
    transform_pixels(b, *this, transform_input, tile + 2, false);
}

std::string WinogradFilter::name() const { return text("winograd{} {}d filter", tile, axes); }

void WinogradFilter::generate(Builder& b) const {
    const IntVariable src = b.variable(b.argument(&Arguments::src));
    const IntVariable dst = b.variable(b.argument(&Arguments::dst));
    const Int tap_stride = b.argument(&Arguments::tap_stride);
    const Int stride = b.argument(&Arguments::position_stride);
    b.repeat(b.argument(&Arguments::vectors), [&] {
        const auto read = [&](int x, int y) { return b.load(src + tap_stride * (y * 3 + x)); };
        transform_square(b, tile, axes, transform_filter, 3, read, position_writer(b, dst, stride));
        src += b.vector_bytes();
        dst += b.vector_bytes();
    });
}

std::string WinogradOutput::name() const {
    return text("winograd{} {}d output {}x{} tail {} {}", tile, axes, height, width, tail,
                epilogue.name());
}

void WinogradOutput::generate(Builder& b) const {
    const IntVariable src = b.variable(b.argument(&Arguments::src));
    const IntVariable column = b.variable(0);
    const Int stride = b.argument(&Arguments::position_stride);
    const Int views = b.argument(&Arguments::views);
    const auto transform = [&](int channels) {
        Int at = src;
        const auto read = [&](int, int) {
            prefetch_next_line(b, at);
            return b.load(std::exchange(at, at + stride));
        };
        const auto write = [&](int y, const Line& line) {
            if (y >= height) return;
            const auto pixel = [&](int, Address view, int x) {
                return b.load_scalar(Builder::member(view, &View::line_stride)) * y +
                       b.load_scalar(Builder::member(view, &View::row_stride)) * x;
            };
            epilogue.generate(b, {.rows = width,
                                  .columns = channels,
                                  .values = {line.begin(), line.begin() + width},
                                  .views = views,
                                  .first_column = column,
                                  .row_offset = pixel});
        };
        transform_square(b, tile, axes, transform_output, tile + 2, read, write);
    };
    b.repeat(b.argument(&Arguments::vectors), [&] {
        transform(b.lanes());
        src += b.vector_bytes();
        column += b.lanes();
    });
    if (tail > 0) transform(tail);
}

std::string WinogradOutputGradient::name() const {
    return text("winograd{} {}d output gradient tail {}{}", tile, axes, tail,
                sums_pixels ? " summed" : "");
}

void WinogradOutputGradient::generate(Builder& b) const {
    transform_pixels(b, {tile, tail, axes}, transform_output_gradient, tile, sums_pixels);
}

std::string WinogradFilterGradient::name() const {
    return text("winograd{} {}d filter gradient of {} vectors", tile, axes, vectors);
}

// A square is read whole before its taps are written, and they reach no later square.
void WinogradFilterGradient::generate(Builder& b) const {
    const int size = tile + 2;
    const Index line_bytes = vectors * b.vector_bytes();
    const IntVariable src = b.variable(b.argument(&Arguments::sums));
    const IntVariable dst = b.variable(b.argument(&Arguments::sums));
    const auto read = [&](int y, int x) { return b.load({src, (x * size + y) * line_bytes}); };
    const auto write = [&](int y, const Line& line) {
        for (int x = 0; x < 3; ++x) b.store({dst, (y * 3 + x) * line_bytes}, line[x]);
    };
    b.repeat(b.argument(&Arguments::rows), [&] {
        b.repeat(vectors, [&] {
            transform_square(b, tile, axes, transform_filter_gradient, size, read, write);
            src += b.vector_bytes();
            dst += b.vector_bytes();
        });
        src += (positions(size, axes) - 1) * line_bytes;
        dst += (positions(3, axes) - 1) * line_bytes;
    });
}

}  // namespace lanewise::cpu
