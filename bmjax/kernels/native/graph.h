// The weights as lists of neighbours, by position.
#pragma once

#include <numeric>

#include "problem.h"

// Call `visit(index, index, weight)` for every link whose weight is not zero.
template <class Visit>
void for_each_edge(const Problem& problem, Visit visit) {
  for (const Link& link : problem.links) {
    const Group &a = problem.groups[link.first], &b = problem.groups[link.second];
    for (int64_t e = 0; e < link.edges; e++)
      if (link.weights[e] != 0)
        visit(a.first_index + link.ends[0][e], b.first_index + link.ends[1][e], link.weights[e]);
    for (int i = 0; link.edges < 0 && i < a.size; i++) {
      const float* row = link.weights + int64_t(i) * b.size;
      const int after = a.codes ? i + 1 : problem.unit_end[a.first_index + i] - a.first_index;
      for (int j = &a == &b ? after : 0; j < b.size; j++)
        if (row[j] != 0) visit(a.first_index + i, b.first_index + j, row[j]);
    }
  }
}

struct Edge {
  int other;
  float weight;
};

struct Graph {
  std::vector<int64_t> bounds;  // position p has the edges from bounds[p] up to bounds[p + 1]
  Buffer<Edge> edges;
  std::vector<float> reach;  // the sum of their weights, signs apart

  explicit Graph(const Problem& problem) : bounds(problem.positions + 2), reach(problem.positions) {
    const int* position = problem.position.data();
    for_each_edge(problem, [&](int i, int j, float) {
      bounds[position[i] + 2]++, bounds[position[j] + 2]++;
    });
    std::partial_sum(bounds.begin(), bounds.end(), bounds.begin());
    edges = Buffer<Edge>(bounds.back());
    for_each_edge(problem, [&, to = edges.data()](int i, int j, float weight) {
      const int p = position[i], q = position[j];
      to[bounds[p + 1]++] = {q, weight}, to[bounds[q + 1]++] = {p, weight};
      reach[p] += std::abs(weight), reach[q] += std::abs(weight);
    });
  }

  struct Neighbours {
    const Edge *first, *last;
    const Edge* begin() const { return first; }
    const Edge* end() const { return last; }
    int64_t size() const { return last - first; }
  };
  Neighbours of(int p) const { return {&edges[bounds[p]], &edges[bounds[p + 1]]}; }
};

// Move the units so that those which follow each other are seldom linked and of like degree, and
// the processor can overlap their updates. Each stays after its earlier neighbours, so a sweep is
// still the one in the order of the indices.
inline void reorder(Problem& problem) {
  const Graph graph(problem);
  std::vector<int> level(problem.positions);
  for (const Group& group : problem.groups) {
    std::vector<int> order(group.size), sorted(group.size);
    std::iota(order.begin(), order.end(), group.begin);
    for (int p : order)
      for (const Edge& edge : graph.of(p))
        if (edge.other >= group.begin && edge.other < p)
          level[p] = std::max(level[p], level[edge.other] + 1);
    auto counting_sort = [&](auto rank) {
      std::vector<int> starts(group.size + 2);
      for (int p : order) starts[rank(p) + 1]++;
      std::partial_sum(starts.begin(), starts.end(), starts.begin());
      for (int p : order) sorted[starts[rank(p)]++] = p;
      order.swap(sorted);
    };
    counting_sort([&](int p) { return std::min<int64_t>(graph.of(p).size(), group.size); });
    counting_sort([&](int p) { return level[p]; });
    for (int k = 0; k < group.size; k++) {
      const int i = group.first_index + order[k] - group.begin;
      problem.index[group.begin + k] = i, problem.position[i] = group.begin + k;
    }
  }
}
