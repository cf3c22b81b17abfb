// The arguments and results of one call, with every size and index checked before it is used.
// `arguments.py` packs the arrays in the order in which `Problem` reads them.
#pragma once

#include <atomic>
#include <cmath>
#include <numeric>
#include <stdexcept>
#include <string>
#include <vector>

#include "noise.h"

struct Array {
  void* data;
  int64_t bytes;
};

inline void require(bool condition, const char* name) {
  if (!condition)
    throw std::invalid_argument(std::string("the native kernel was given bad ") + name);
}

// A view of a matrix with a row for each chain, one row that all chains share, or no rows.
template <class T>
struct Table {
  T* data = nullptr;
  int64_t rows = 0, stride = 0;

  T* operator[](int64_t row) const { return data + row * stride; }
  explicit operator bool() const { return rows > 0; }
};

class Reader {
 public:
  Reader(const Array* arrays, int64_t count) : next_(arrays), end_(arrays + count) {}

  // Take the next array. Unless `allowed_rows` is empty, it lists the valid numbers of rows.
  template <class T>
  Table<T> take(const char* name, int64_t width, std::initializer_list<int64_t> allowed_rows = {}) {
    require(next_ < end_, "arguments");
    const Array array = *next_++;
    const int64_t row_bytes = width * sizeof(T), rows = width ? array.bytes / row_bytes : 0;
    require(array.bytes == rows * row_bytes && uintptr_t(array.data) % sizeof(T) == 0, name);
    require(!width || !allowed_rows.size() ||
                std::count(allowed_rows.begin(), allowed_rows.end(), rows),
            name);
    return {static_cast<T*>(array.data), rows, rows > 1 ? width : 0};
  }

  bool done() const { return next_ == end_; }

 private:
  const Array *next_, *end_;
};

// A group of units. A binary unit is one entry of a state, and a categorical unit is several.
//
// An entry has an *index* (i) in the caller's arrays, and a *position* (p or q) in the kernel's. By
// position, the groups stand in the order of their updates, and each starts on a cache line.
struct Group {
  int size, turn;  // `turn` is its place in a cycle, or negative if it is never updated.
  bool codes;      // Whether its binary units form one-hot codes, which also move as a whole.
  int first_index, begin = 0, end = 0;  // `begin` and `end` are positions.
  Table<float> biases;
  bool has_one_hot_units = false;  // It has categorical units or codes.
  std::vector<int> colours = {};  // After `sort_by_colour`, the position at which each colour ends.
};

// The weights between two groups, or within one: a dense matrix or a list of edges.
struct Link {
  int first, second;  // The numbers of the two groups.
  const float* weights;
  int64_t edges;  // Negative for a matrix. Within a group, only the upper triangle is read.
  const int32_t* ends[2];
  int columns = 0;         // A matrix's.
  bool is_folded = false;  // Whether it holds each pair of units once: see machine/folding.py.
};

// Terms of any order, as lists of their members: see machine/terms.py.
struct Terms {
  int64_t count = 0, member_count = 0;
  const float *weights = nullptr, *thresholds = nullptr, *factors = nullptr;
  const int32_t *numbers = nullptr, *entries = nullptr;
};

// In a folded block, the number of units after `unit` whose weights its rows hold.
inline int folded_partners(int unit, int units) {
  return units / 2 - (units % 2 == 0 && unit >= units / 2);
}

// These are in the order of `UPDATES` in types.py.
enum Update { GIBBS_UPDATE, METROPOLIS_UPDATE, CLUSTER_UPDATE, HOUDAYER_UPDATE };

struct Problem {
  Update update;
  bool random_order, sparse, has_one_hot_units = false, shared_biases = true;
  bool may_round;            // Whether the weights may be rounded to 16 bits.
  bool has_one_key;          // Whether the chains differ only in their numbers under one key.
  bool temperatures_differ;  // Whether the chains of all devices have more than one row of them.
  int rungs;                 // The consecutive chains that form a ladder, or 1.
  int every, quantities;  // The stages from one measurement to the next, and the numbers in each.
  int threads, total_chains, stages, repeats, size = 0, positions = 0, moving_end = 0;
  // The call may be one part of a run of `total_cycles`.
  int64_t chains, first_cycle, total_cycles;
  float offset;
  std::vector<Group> groups;
  std::vector<int> group_order;  // The groups' numbers, in order of position.
  std::vector<Link> links;
  Terms terms;
  std::vector<int> unit_begin, unit_end;  // For each index, the range of its unit's indices.
  std::vector<int> position, index;       // Inverse maps. A padding position has the index -1.
  Table<uint32_t> seeds;
  Table<int8_t> clamp;  // The clamped value, or -1 where an entry is free.
  Table<float> start, temperatures, states, energies, history, best_states, best_energies;
  Table<float> measured, first_tallies, tallies;
  std::vector<uint64_t> keys;  // By place.
  // The row of the results that each chain stands for. A block's swaps exchange its own chains'.
  mutable std::vector<int64_t> place;

  Problem(Reader in, Reader out) {
    const int32_t* options = in.take<int32_t>("options", 12, {1})[0];
    require(uint32_t(options[0]) <= HOUDAYER_UPDATE, "options");
    update = Update(options[0]), random_order = options[1], sparse = options[2];
    may_round = options[3], has_one_key = options[4], temperatures_differ = options[5];
    threads = options[6], total_chains = options[7], stages = options[8];
    rungs = options[9], every = options[10], quantities = options[11];
    require(rungs > 0 && every >= 0 && (quantities == 1 || quantities == 3), "options");
    const int32_t* counts = in.take<int32_t>("repeats", 3, {1})[0];
    repeats = counts[0], first_cycle = counts[1];
    total_cycles = counts[2] < 0 ? cycles() : counts[2];
    require(threads > 0 && stages >= 0 && repeats >= 0 && first_cycle >= 0, "options");
    require(int64_t(stages) * repeats < int64_t(1) << 60, "options");
    seeds = in.take<uint32_t>("seeds", 3);
    chains = seeds.rows;
    require(chains % rungs == 0 && (rungs == 1 || (repeats == 1 && update != HOUDAYER_UPDATE)),
            "options");
    for (int64_t c = 0; c < chains; c++)
      keys.push_back(key_of(seeds[c], seeds[c][2])), place.push_back(c);
    read_groups(in);
    read_links(in);
    offset = *in.take<float>("offset", 1, {1})[0];
    start = in.take<float>("states", size, {0, 1, chains});
    clamp = in.take<int8_t>("clamp", size, {1, chains});
    temperatures = in.take<float>("temperatures", stages, {rungs, rungs > 1 ? rungs : chains});
    first_tallies = in.take<float>("tallies", 3, {0, chains});
    if (!in.done()) read_terms(in);
    states = out.take<float>("results", size, {chains});
    energies = out.take<float>("results", 1, {0, chains});
    history = out.take<float>("results", stages, {0, chains / rungs});
    best_states = out.take<float>("results", size, {0, chains});
    best_energies = out.take<float>("results", 1, {best_states.rows});
    measured =
        out.take<float>("results", every ? int64_t(stages / every) * quantities : 0, {chains});
    tallies = out.take<float>("results", 3, {rungs > 1 ? chains : 0});
    require(rungs == 1 || !best_states, "options");
    require(in.done() && out.done(), "arguments");
  }

  int64_t cycles() const { return int64_t(stages) * repeats; }
  bool records_energies() const { return history || best_states || measured || rungs > 1; }

  // The chains that must stay together: a ladder, or two if they are compared or crossed.
  int bundle() const { return rungs * (quantities > 1 || update == HOUDAYER_UPDATE ? 2 : 1); }

  // The width of the first unit. The entries of a code count as binary units.
  int value_count() const { return groups[0].codes ? 1 : unit_end[0]; }

  float temperature_of_rung(int64_t row, int stage) const {
    return std::max(temperatures[row][stage], MIN_TEMPERATURE);
  }

  float temperature(int64_t chain, int stage) const {
    return temperature_of_rung(rungs > 1 ? uint32_t(place[chain]) % rungs : chain, stage);
  }

  float bias(const Group& group, int64_t chain, int p) const {
    return group.biases ? group.biases[chain][index[p] - group.first_index] : 0;
  }

  static uint64_t key_of(const uint32_t* seed, uint64_t number) {
    return split_mix(split_mix(seed[0] | uint64_t(seed[1]) << 32, 0), number);
  }

  uint64_t key(int64_t chain) const { return keys[place[chain]]; }

  // Write a chain's first state into its result: the caller's or a random one, under the clamp.
  void initialise(int64_t chain) const {
    float* state = states[chain];
    const int8_t* clamp_row = clamp[chain];
    if (!start) randomise(chain);
    const float* source = start ? start[chain] : state;
    int i = 0;
    for (; i + WIDTH <= size; i += WIDTH) {
      const Floats clamped = load_as_floats(clamp_row + i);
      store(state + i, (clamped < 0 ? load<Floats>(source + i) : clamped) > 0.5f ? splat(1) : 0);
    }
    for (; i < size; i++) state[i] = (clamp_row[i] < 0 ? source[i] : clamp_row[i]) > 0.5f;
  }

 private:
  // Write a uniform number for each binary unit, and a random free value of each categorical one.
  void randomise(int64_t chain) const {
    const Keys keys = Keys::of(stream_key(key(chain), 0, START));
    float* state = states[chain];
    for (int i = 0; i < size; i += WIDTH) {
      const Floats u = uniform(keys.words(iota() + i) >> 1);
      std::memcpy(state + i, &u, sizeof(float) * std::min(WIDTH, size - i));
    }
    for (const Group& group : groups) {
      if (!group.has_one_hot_units || group.codes) continue;
      for (int i = group.first_index; i < group.first_index + group.size; i = unit_end[i]) {
        if (unit_end[i] == i + 1) continue;
        for (int k = i; k < unit_end[i]; k++) state[k] = clamp[chain][k] < 0 ? state[k] : -1;
        const int winner = std::max_element(state + i, state + unit_end[i]) - state;
        for (int k = i; k < unit_end[i]; k++) state[k] = k == winner;
      }
    }
  }

  void read_groups(Reader& in) {
    const auto table = in.take<int32_t>("groups", 3);
    require(table.rows > 0 && table.rows < 1 << 16, "groups");
    for (int g = 0; g < table.rows; g++) {
      const int group_size = table[g][0];
      require(group_size >= 0 && group_size < (1 << 30) - size, "groups");
      const auto biases = in.take<float>("biases", group_size, {0, 1, chains});
      const auto widths = in.take<int32_t>("categories", 1);
      groups.push_back(
          {group_size, table[g][1], table[g][2] != 0, size, 0, 0, biases, bool(widths)});
      shared_biases &= biases.rows < 2;
      has_one_hot_units |= bool(widths);
      group_order.push_back(g);
      size += group_size;
      for (int64_t unit = 0, i = size - group_size; i < size; unit++) {
        const int width = !widths ? 1 : unit < widths.rows ? *widths[unit] : 0;
        require(width > 0 && width <= size - i, "categories");
        for (int k = 0; k < width; k++) unit_begin.push_back(i), unit_end.push_back(i + width);
        i += width;
      }
    }
    require(size > 0, "groups");
    // As unsigned numbers, the negative turns come last.
    std::stable_sort(group_order.begin(), group_order.end(), [&](int a, int b) {
      return uint32_t(groups[a].turn) < uint32_t(groups[b].turn);
    });
    position.resize(size);
    for (int g : group_order) {
      Group& group = groups[g];
      group.begin = positions, group.end = positions + group.size;
      positions = round_up(group.end, CACHE_LINE);
      if (group.turn >= 0) moving_end = positions;
      index.resize(positions, -1);
      for (int k = 0; k < group.size; k++) {
        index[group.begin + k] = group.first_index + k;
        position[group.first_index + k] = group.begin + k;
      }
    }
  }

  // The width of a group's folded block. Its units must be equally wide.
  int folded_columns(const Group& group) const {
    const int width = unit_end[group.first_index] - group.first_index;
    for (int i = group.first_index; i < group.first_index + group.size; i += width)
      require(unit_end[i] == i + width, "weights");
    return group.size / width / 2 * width;
  }

  void read_terms(Reader& in) {
    const auto weights = in.take<float>("terms", 1), factors = in.take<float>("terms", 1);
    const int64_t count = weights.rows, member_count = factors.rows;
    terms = {count,
             member_count,
             weights.data,
             in.take<float>("terms", 1, {count}).data,
             factors.data,
             in.take<int32_t>("terms", 1, {member_count}).data,
             in.take<int32_t>("terms", 1, {member_count}).data};
    for (int64_t m = 0; m < member_count; m++)
      require(uint32_t(terms.numbers[m]) < count && uint32_t(terms.entries[m]) < uint32_t(size),
              "terms");
    require(count > 0 && update < CLUSTER_UPDATE, "terms");
    for (const Group& group : groups) require(!group.codes, "terms");
    for (const Link& link : links) require(!link.is_folded, "terms");
  }

  void read_links(Reader& in) {
    const auto table = in.take<int32_t>("links", 3);
    for (int64_t number = 0; number < table.rows; number++) {
      const int32_t* row = table[number];
      require(uint32_t(row[0]) < groups.size() && uint32_t(row[1]) < groups.size(), "links");
      const int sizes[] = {groups[row[0]].size, groups[row[1]].size};
      const auto weights = in.take<float>("weights", 1);
      Link link{row[0], row[1], weights.data, row[2] ? weights.rows : -1, {}};
      link.is_folded = !row[2] && row[0] == row[1] && weights.rows < int64_t(sizes[0]) * sizes[1];
      link.columns = link.is_folded ? folded_columns(groups[row[0]]) : sizes[1];
      require(row[2] ? sparse : weights.rows == int64_t(sizes[0]) * link.columns, "weights");
      for (int side = 0; row[2] && side < 2; side++) {
        link.ends[side] = in.take<int32_t>("edges", 1, {link.edges}).data;
        for (int64_t e = 0; e < link.edges; e++)
          require(link.ends[side][e] >= 0 && link.ends[side][e] < sizes[side], "edges");
      }
      links.push_back(link);
    }
  }
};
