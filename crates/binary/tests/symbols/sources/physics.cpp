#include <map>
#include <string>
#include <vector>

#define KEEP __attribute__((noinline, used))
#define INLINE inline __attribute__((always_inline))

namespace physics {

static INLINE double damp(double c, double x) {  // @def_damp
    return c / (c / x);  // @damp
}

template <int Steps>
KEEP double integrate(double c, double x) {  // @def_integrate
    for (int i = 0; i < Steps; i++) {
        x = damp(c, x);  // @call_damp
    }
    return x;
}
template double integrate<20011>(double, double);

inline namespace v2 {
KEEP std::string label(const std::vector<int> &values) { return std::string(values.size(), 'x'); }
}

namespace {
struct Grid {
    double scale;
    KEEP double relax(double x) { return x / scale; }
};
}

struct Vector {
    double x;
    KEEP bool operator<(const Vector &other) const { return x < other.x; }
    KEEP double operator()(int) const { return x / 3; }
};

template <class T>
KEEP unsigned long count(const T &items) { return items.size(); }
template unsigned long count(const std::map<std::string, std::vector<double>> &);

KEEP double with_lambda(double x) {
    auto third = [x](double y) KEEP { return x / y / 3; };
    return third(x) + Grid{x}.relax(x);
}

KEEP void spread(double *values, int size) {
#pragma omp parallel for
    for (int i = 0; i < size; i++) values[i] /= 3;
}

}  // namespace physics
