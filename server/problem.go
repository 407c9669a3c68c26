package server

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
)

const problemTypes = "https://iana.org/assignments/http-problem-types"

// A problem is the body of a refusal, in the format of RFC 9457.
type problem struct {
	Type     string   `json:"type"`
	Title    string   `json:"title"`
	Code     string   `json:"code"`
	Status   int      `json:"status"`
	Violated []string `json:"violated-policies,omitempty"`
	Detail   string   `json:"detail"`
}

// storeUnavailable leaves out the Store's error, which is not the client's
// business.
func storeUnavailable() problem {
	return problem{
		Type:   problemTypes + "#temporary-reduced-capacity",
		Title:  "Temporary Reduced Capacity",
		Code:   "rate-limiter-unavailable",
		Status: http.StatusServiceUnavailable,
		Detail: "The request could not be counted, so it was not served.",
	}
}

// quotaExceeded names the exceeded policies as the fields do, which is by
// their new names where [mergeFields] has renamed them.
func quotaExceeded(t *tally, renamed map[string]string) problem {
	var names, details []string
	for _, s := range t.standings {
		if !s.exceeded {
			continue
		}
		name := cmp.Or(renamed[strings.ToLower(s.Name)], s.Name)
		names = append(names, name)
		details = append(details, fmt.Sprintf("Exceeded %d %s per %ds on the %q policy.", s.quota, s.Unit, seconds(s.Window), name))
		if s.oversized() {
			details = append(details, fmt.Sprintf("This request alone costs %d, so waiting will not help.", s.cost))
		}
	}
	return problem{
		Type:     problemTypes + "#quota-exceeded",
		Title:    "Quota Exceeded",
		Code:     "rate-limited",
		Status:   http.StatusTooManyRequests,
		Violated: names,
		Detail:   strings.Join(details, " "),
	}
}

func (p problem) write(w http.ResponseWriter) {
	w.Header().Set("Content-Type", "application/problem+json; charset=utf-8")
	w.WriteHeader(p.Status)
	_ = json.NewEncoder(w).Encode(p) // fails only if the client has gone
}
