// One unit of a library with much DWARF. It defines no strong symbol, so the same object can be linked many times.
#include <functional>
#include <future>
#include <map>
#include <regex>
#include <string>
#include <vector>

inline std::vector<std::function<long(long)>> &units() {
    static std::vector<std::function<long(long)>> all;
    return all;
}

static long count_words(long rounds) {
    static const std::wregex wide(L"[a-z]+");
    static const std::regex word("[a-z]+");
    std::map<std::string, long> counts;
    const std::string text = "a core sample goes through every layer at once";
    for (long round = 0; round < rounds; round++)
        for (std::sregex_iterator found(text.begin(), text.end(), word), end; found != end; ++found)
            counts[found->str()]++;
    return counts.size() + std::regex_match(L"word", wide);
}

static const bool is_listed = (units().push_back(count_words), true);

extern "C" __attribute__((weak)) long run_units(long stride, long rounds) {
    long total = 0;
    for (size_t index = 0; index < units().size(); index += stride) total += units()[index](rounds);
    return total;
}
