#include <math.h>

static inline double acceleration(double angle, double speed) {
    double gravity = -9.81 * sin(angle);
    double drag = -0.001 * speed / sqrt(1 + speed * speed);
    return gravity + drag;
}

double swing(int steps) {
    double angle = 3, speed = 0;
    for (int step = 0; step < steps; step++) {
        speed += 1e-5 * acceleration(angle, speed);
        angle += 1e-5 * speed;
    }
    return angle;
}

double integrate(double (*function)(double), int points) {
    double area = 0;
    for (int point = 0; point < points; point++)
        area += function((point + 0.5) / points) / points;
    return area;
}
