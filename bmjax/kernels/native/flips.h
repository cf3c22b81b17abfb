// Updates on gaps that are kept up to date: of all kinds of unit, in both orders. Clamped units
// cost next to nothing.
#pragma once

#include "gaps.h"

class Flips : public Gaps {
 public:
  using Gaps::Gaps;

  void cycle(int64_t number, int stage, bool) {
    if (++age_ > MOST_AGE) refresh();
    for (int c = 0; c < count_; c++) chains_[c] = chain(c, number, stage);
    if (problem_.random_order)
      return problem_.metropolis ? in_random_order<true>() : in_random_order<false>();
    // After the last cycle, no one reads the gaps of the windows that have had their turn.
    const bool last = number + 1 == problem_.cycles() && !problem_.records();
    for (const Window& window : windows_) {
      const Group& group = problem_.groups[window.group];
      if (group.turn < 0) break;
      for (int c = 0; c < count_; c++) {
        if (!group.has_choices || group.codes)
          problem_.metropolis ? sweep<true>(chains_[c], window) : sweep<false>(chains_[c], window);
        if (group.has_choices) choose_in(chains_[c], window);
        logged_[c + 1] = log_end_;
      }
      spread(window, {last ? 0 : window.near.begin, window.near.end});
    }
  }

 private:
  Keys keys(const Chain& chain, Stream stream) const {
    return Keys::of(stream_key(chain_keys_[chain.number], chain.cycle, stream));
  }

  // Whether flipping a binary unit gains more than `limit`.
  bool gains(const Chain& chain, int g, int p, float limit) {
    const float lead = chain.signs[p] * chain.gaps[p] - limit;
    if (__builtin_expect(std::abs(lead) > DRIFT * reach_[p], 1)) return lead > 0;
    return chain.signs[p] * exact_gap(chain, g, p) > limit;
  }

  void update(const Chain& chain, const Window& window, int p, float limit) {
    if (gains(chain, window.group, p, limit)) flip(chain, window, p);
  }

  // Call `visit(k)` for the vectors of a window's worth of positions, and gather their bits.
  template <class Visit>
  static uint64_t bits(Visit visit) {
    uint64_t found = 0;
#pragma GCC unroll 16
    for (int k = 0; k < WINDOW; k += WIDTH) found |= uint64_t(visit(k)) << k;
    return found;
  }

  template <bool METROPOLIS>
  void sweep(const Chain& chain, const Window& window) {
    const Keys keys = Keys::of(chain.thresholds);
    const Floats temperature = splat(chain.temperature);
    for (int from = window.near.begin; from < window.own.end; from += WINDOW) {
      const int count = std::min(WINDOW, window.own.end - from);
      float *gaps = chain.gaps + from, *signs = chain.signs + from;
      // A unit surely stays if its gain is under its bar.
      alignas(64) float limits[WINDOW], bars[WINDOW] = {}, old_signs[WINDOW];
      std::copy_n(signs, WINDOW, old_signs);
      for (int k = 0; k < count; k += 2 * WIDTH) {
        const auto [even, odd] = keys.pair(2 * iota() + from + k);
        const Words words[] = {zip<0>(even, odd), zip<WIDTH / 2>(even, odd)};
        for (int half = 0, j = k; half < 2 && j < count; half++, j += WIDTH) {
          const Floats locks = load<Floats>(chain.locks + from + j);
          const Floats noise = thresholds<METROPOLIS>(words[half], temperature);
          Floats limit = METROPOLIS ? -noise : load<Floats>(signs + j) * noise;
          limit = limit > locks ? limit : locks;
          store(limits + j, limit),
              store(bars + j, limit - DRIFT * load<Floats>(reach_ + from + j));
        }
      }
      auto staying = [&](int k) {
        return greater(load<Floats>(bars + k),
                       load<Floats>(old_signs + k) * load<Floats>(gaps + k));
      };
      uint64_t ahead = ~0ull >> (WINDOW - count) & ~0ull << std::max(window.own.begin - from, 0);
      uint64_t due = ahead & ~bits(staying);
      if (graph_ || window.near.end - window.near.begin != WINDOW || !window.linked) {
        while (due) {
          const int k = __builtin_ctzll(due);
          update(chain, window, from + k, limits[k]);
          due = window.linked ? ahead & ~1ull << k & ~bits(staying) : due & (due - 1);
        }
        continue;
      }
      // The same for a full window of a matrix, with no wait for memory between two flips.
      const Matrix::Rows& rows = matrix_->groups[window.group];
      const float* first = matrix_->at(window.group, window.own.begin, from);
      const int64_t stride = rows.stride, skipped = window.own.begin - from;
      const int column = from - rows.first_column;
      Change* log = &log_[log_end_];
      while (due) {
        const int k = __builtin_ctzll(due);
        const float sign = signs[k], *row = first + (k - skipped) * stride;
        ahead &= ~1ull << k, due &= due - 1;
        if (!gains(chain, window.group, from + k, limits[k])) continue;
        due = ahead & ~bits([&](int j) {
                const Floats now = load<Floats>(gaps + j) + sign * load<Floats>(row + j);
                store(gaps + j, now);
                return greater(load<Floats>(bars + j), load<Floats>(old_signs + j) * now);
              });
        signs[k] = -sign, *log++ = {row - column, sign};
      }
      log_end_ = log - log_.data();
    }
  }

  float limit(const Chain& chain, int p, Words word) const {
    const Floats temperature = splat(chain.temperature);
    return problem_.metropolis ? -thresholds<true>(word, temperature)[0]
                               : chain.signs[p] * thresholds<false>(word, temperature)[0];
  }

  void choose_in(const Chain& chain, const Window& window) {
    const Keys choices = keys(chain, CHOICES);
    const bool codes = problem_.groups[window.group].codes;
    for (int p = window.own.begin; p < window.own.end;) {
      const Span unit = unit_at(p);
      if (unit.end > p + 1)
        choose(chain, window, unit, choices, p);
      else if (!codes && chain.locks[p] < 0)
        update(chain, window, p, limit(chain, p, choices.words(uint32_t(p))));
      p = unit.end;
    }
  }

  // Draw the one entry of `unit` that is on, among the free ones. A code moves only if exactly one
  // of those is on, and that one's pull on its rivals ends when it gives way.
  void choose(const Chain& chain, const Window& window, Span unit, Keys keys, uint32_t counter) {
    int free = 0, on = 0, active = unit.begin;
    for (int p = unit.begin; p < unit.end; p += WIDTH) {
      const uint32_t inside = (1u << std::min(WIDTH, unit.end - p)) - 1;
      const uint32_t loose = inside & greater(Floats{}, load<Floats>(chain.locks + p));
      const uint32_t lit = loose & greater(Floats{}, load<Floats>(chain.signs + p));
      free += __builtin_popcount(loose), on += __builtin_popcount(lit);
      if (lit) active = p + __builtin_ctz(lit);
    }
    const bool code = problem_.groups[window.group].codes;
    if (!free || (code && on != 1)) return;
    float* noise = noise_.data();
    for (int p = unit.begin; p < unit.end; p += WIDTH) {
      const Words words = keys.words(iota() + (counter + p - unit.begin));
      const Floats locks = load<Floats>(chain.locks + p);
      store(noise + p, locks < 0 ? gumbel(words, splat(chain.temperature)) : -INF);
    }
    const bool pulls = code && (graph_ || matrix_->groups[window.group].internal);
    const float* pull = pulls && matrix_ ? matrix_->at(window.group, active, unit.begin) : nullptr;
    int winner = active;
    float best = -INF, second = -INF, reach = 0;
    for (int p = unit.begin; p < unit.end; p++) {
      const float score = chain.gaps[p] + noise[p] - (pull ? pull[p - unit.begin] : 0);
      second = std::max(second, std::min(best, score)), reach = std::max(reach, reach_[p]);
      winner = score > best ? p : winner, best = std::max(best, score);
    }
    if ((pulls && graph_) || !(best - second > 2 * DRIFT * (reach + std::abs(best))))
      winner = exact_winner(chain, window.group, unit, {active, active + code});
    if (on == 1 && winner == active) return;
    if (on == 1) flip(chain, window, active);
    for (int p = unit.begin; on > 1 && p < unit.end; p++)
      if (chain.locks[p] < 0 && chain.signs[p] < 0 && p != winner) flip(chain, window, p);
    if (chain.signs[winner] > 0) flip(chain, window, winner);
  }

  // Gaps are subtracted before the noise is, so that the faint noise of T = 0 still breaks a tie.
  int exact_winner(const Chain& chain, int g, Span unit, Span without) {
    int winner = -1;
    double best = 0;
    for (int p = unit.begin; p < unit.end; p++) {
      if (chain.locks[p] > 0) continue;
      const double gap = exact_gap(chain, g, p, without);
      if (winner < 0 || gap - best > double(noise_[winner]) - noise_[p]) winner = p, best = gap;
    }
    return winner;
  }

  // The chains take turns, so that deciding which of them flip needs no branch.
  template <bool METROPOLIS>
  void in_random_order() {
    const int count = units_.size();
    Keys picks[MOST_CHAINS], noises[MOST_CHAINS];
    for (int c = 0; c < count_; c++)
      picks[c] = keys(chains_[c], PICKS), noises[c] = keys(chains_[c], THRESHOLDS);
    for (int from = 0; from < count; from += WIDTH) {
      uint32_t picked[MOST_CHAINS][WIDTH];
      float noise[MOST_CHAINS][WIDTH];
      for (int c = 0; c < count_; c++) {
        const Floats temperature = splat(chains_[c].temperature);
        store(picked[c], picks[c].words(iota() + from));
        store(noise[c], thresholds<METROPOLIS>(noises[c].words(iota() + from), temperature));
        // Picks that are uneven, by units / 2³² at most, leave the equilibrium as it is.
#pragma GCC unroll 1
        for (uint32_t& word : picked[c]) word = uint64_t(word) * uint32_t(count) >> 32;
      }
      for (int k = 0; k < std::min(WIDTH, count - from); k++) {
        auto limit = [&](int c, int p) {
          return METROPOLIS ? -noise[c][k] : chains_[c].signs[p] * noise[c][k];
        };
        int due[MOST_CHAINS], due_count = 0;
        for (int c = 0; c < count_; c++) {
          const int p = units_[picked[c][k]].own.begin;
          const float lead = chains_[c].signs[p] * chains_[c].gaps[p] - limit(c, p);
          due[due_count] = c;
          due_count += problem_.has_choices | !(lead < -DRIFT * reach_[p]);
        }
        for (int number = 0; number < due_count; number++) {
          const Chain& chain = chains_[due[number]];
          const Window& unit = units_[picked[chain.number][k]];
          const int p = unit.own.begin;
          if (unit.own.end > p + 1) {
            const uint64_t key = stream_key(chain_keys_[chain.number], chain.cycle, CHOICES);
            choose(chain, unit, unit.own, Keys::of(split_mix(key, from + k)), 0);
          } else if (chain.locks[p] < 0) {
            update(chain, unit, p, limit(chain.number, p));
          }
        }
      }
    }
  }
};
