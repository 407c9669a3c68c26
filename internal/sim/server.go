// Package sim simulates rate-limited APIs, for tests and benchmarks that run in
// the virtual time of testing/synctest. Its meters share no code with package
// server or package pacer.
package sim

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// A Dialect is the set of headers that an API sends.
type Dialect int

// The values of [Dialect]. All but Bare send Date, and Retry-After on a refusal.
const (
	IETF           Dialect = iota // RateLimit and RateLimit-Policy
	ThreeFields                   // RateLimit-Limit, -Remaining and -Reset
	PolicyOnly                    // RateLimit-Policy
	GitHub                        // X-RateLimit-*, with an epoch and a resource
	Epoch                         // X-RateLimit-*, with an epoch
	NoReset                       // X-RateLimit-Limit and -Remaining, as Laravel sends
	Shopify                       // used/size
	OpenAI                        // x-ratelimit-*-requests and -tokens
	Anthropic                     // anthropic-ratelimit-*
	RetryAfterOnly                // nothing else
	Bare                          // nothing at all
)

// An API describes a simulated server.
type API struct {
	Limits    []Limit
	Dialect   Dialect
	RoundDown bool          // resets are rounded down, not up
	Skew      time.Duration // added to the server's clock

	// The round trip is uniform between these, each leg drawn separately.
	// Zero means 50 and 250 ms.
	MinRTT, MaxRTT time.Duration

	// Tells says which replies carry the limits, given what the first limit has
	// left. Nil means all. Refusals always do.
	Tells func(remaining int) bool

	// CharsPerToken is for limits on tokens, where a call costs its characters
	// in tokens plus its max_tokens. Zero means 4.
	CharsPerToken float64
}

// An Event is one request as the server saw it.
type Event struct {
	Sent, Arrived, Answered time.Time
	Remaining               float64 // of the first limit, afterwards
	Refused                 bool
}

// A Server is an [http.RoundTripper] that plays an API.
type Server struct {
	api API

	mu      sync.Mutex
	rand    *rand.Rand
	meters  []*meter
	events  []Event
	applied map[string]int // by request body
}

// NewServer returns a Server whose latencies follow from seed.
func NewServer(api API, seed uint64) *Server {
	api.MinRTT, api.MaxRTT = cmp.Or(api.MinRTT, 50*time.Millisecond), cmp.Or(api.MaxRTT, 250*time.Millisecond)
	return &Server{api: api, rand: rand.New(rand.NewPCG(seed, 1)), meters: api.meters(), applied: map[string]int{}}
}

func (api API) meters() []*meter {
	meters := make([]*meter, len(api.Limits))
	for i, l := range api.Limits {
		meters[i] = &meter{Limit: l}
	}
	return meters
}

// tokens is what a request with the given body costs a limit on tokens.
func (api API) tokens(body []byte) float64 {
	_, rest, _ := bytes.Cut(body, []byte(`"content":"`))
	text, rest, _ := bytes.Cut(rest, []byte(`"`))
	_, rest, _ = bytes.Cut(rest, []byte(`"max_tokens":`))
	maxTokens, _ := strconv.Atoi(string(bytes.TrimSuffix(rest, []byte("}"))))
	return math.Ceil(float64(len(text))/cmp.Or(api.CharsPerToken, 4)) + float64(maxTokens)
}

func (m *meter) cost(tokens float64) float64 {
	if m.Tokens {
		return tokens
	}
	return 1
}

// admit charges every meter, or else none and says how long to wait.
func admit(meters []*meter, tokens float64, now time.Time) (wait time.Duration) {
	for _, m := range meters {
		m.advance(now)
		wait = max(wait, m.until(m.cost(tokens)))
	}
	if wait == 0 {
		for _, m := range meters {
			m.charge(m.cost(tokens))
		}
	}
	return wait
}

// Events returns the requests so far, in order of arrival.
func (s *Server) Events() []Event {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clip(s.events)
}

// RoundTrip implements [http.RoundTripper].
func (s *Server) RoundTrip(req *http.Request) (*http.Response, error) {
	var body []byte
	if req.Body != nil {
		defer req.Body.Close()
		var err error
		if body, err = io.ReadAll(req.Body); err != nil {
			return nil, err
		}
	}
	sent := time.Now()
	if err := travel(req, s.leg()); err != nil {
		return nil, err
	}
	back := s.leg()
	resp := s.serve(body, sent, back)
	if err := travel(req, back); err != nil {
		return nil, err
	}
	resp.Request = req
	return resp, nil
}

func (s *Server) leg() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	return (s.api.MinRTT + time.Duration(s.rand.Int64N(int64(s.api.MaxRTT-s.api.MinRTT)+1))) / 2
}

func travel(req *http.Request, leg time.Duration) error {
	select {
	case <-time.After(leg):
		return nil
	case <-req.Context().Done():
		return req.Context().Err()
	}
}

func (s *Server) serve(body []byte, sent time.Time, back time.Duration) *http.Response {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now().Add(s.api.Skew)
	wait := admit(s.meters, s.api.tokens(body), now)
	s.events = append(s.events, Event{sent, time.Now(), time.Now().Add(back), s.meters[0].remaining(), wait > 0})

	resp := &http.Response{StatusCode: http.StatusOK, Header: http.Header{}, Body: http.NoBody}
	if wait > 0 || s.api.Tells == nil || s.api.Tells(int(s.meters[0].remaining())) {
		s.writeLimits(resp.Header, now)
	}
	if wait == 0 {
		s.applied[string(body[:min(len(body), 32)])]++
		return resp
	}
	resp.StatusCode = http.StatusTooManyRequests
	if s.meters[0].Kind == Sliding {
		wait = s.meters[0].Window
	}
	if s.api.Dialect != Bare {
		resp.Header.Set("Retry-After", fmt.Sprint(math.Ceil(wait.Seconds())))
	}
	return resp
}

func (s *Server) writeLimits(h http.Header, now time.Time) {
	if s.api.Dialect == Bare {
		return
	}
	h.Set("Date", now.UTC().Format(http.TimeFormat))
	round := func(d time.Duration) int64 {
		if !s.api.RoundDown {
			d += time.Second - 1
		}
		return int64(d / time.Second)
	}
	for i, m := range s.meters {
		quota, left := strconv.Itoa(m.Quota), max(int(m.remaining()), 0)
		epoch := round(time.Duration(now.Add(m.reset()).UnixNano()))
		trio := func(pattern, reset string) {
			h.Set(strings.Replace(pattern, "*", "limit", 1), quota)
			h.Set(strings.Replace(pattern, "*", "remaining", 1), strconv.Itoa(left))
			if reset != "" {
				h.Set(strings.Replace(pattern, "*", "reset", 1), reset)
			}
		}
		unit := "requests"
		if m.Tokens {
			unit = "tokens"
		}
		switch s.api.Dialect {
		case IETF:
			h.Add("RateLimit", fmt.Sprintf(`"p%d";r=%d;t=%d`, i, left, round(m.reset())))
			fallthrough
		case PolicyOnly:
			h.Add("RateLimit-Policy", fmt.Sprintf(`"p%d";q=%s;w=%d`, i, quota, m.Window/time.Second))
		case ThreeFields:
			trio("ratelimit-*", fmt.Sprint(round(m.reset())))
		case GitHub:
			h.Set("X-RateLimit-Resource", "core")
			h.Set("X-RateLimit-Used", strconv.Itoa(m.Quota-left))
			fallthrough
		case Epoch:
			trio("x-ratelimit-*", fmt.Sprint(epoch))
		case NoReset:
			trio("x-ratelimit-*", "")
		case Shopify:
			h.Set("X-Shopify-Shop-Api-Call-Limit", fmt.Sprintf("%d/%s", m.Quota-left, quota))
		case OpenAI:
			trio("x-ratelimit-*-"+unit, m.reset().Truncate(time.Millisecond).String())
		case Anthropic:
			if m.Tokens {
				left = (left + 500) / 1000 * 1000
			}
			trio("anthropic-ratelimit-"+unit+"-*", time.Unix(epoch, 0).UTC().Format(time.RFC3339))
		}
	}
}
