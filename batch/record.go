package batch

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"unicode/utf8"
)

// A record is a line of the results file, after the first. Only the record of
// a finished request has a Status or an Error.
type record struct {
	ID         recordID        `json:"id"`
	State      state           `json:"state"`
	Status     int             `json:"status,omitempty"`
	Body       json.RawMessage `json:"body,omitempty"`
	BodyBase64 []byte          `json:"body_base64,omitempty"`
	Truncated  bool            `json:"truncated,omitempty"`
	Error      string          `json:"error,omitempty"`
	Request    fingerprint     `json:"request,omitzero"`
	Round      uint16          `json:"round,omitempty"` // rejections that were retried
	Keyed      bool            `json:"keyed,omitempty"` // sent with an Idempotency-Key
}

// A recordID is written as a string. It is read from a number too, since people
// who settle a line by hand copy its id from the input.
type recordID string

func (id *recordID) UnmarshalJSON(value []byte) error {
	text, ok := scalar(value)
	if !ok {
		return errIDType
	}
	*id = recordID(text)
	return nil
}

// setBody stores JSON as JSON, other text as a string, and the rest in base64.
func (rec *record) setBody(body []byte) {
	switch {
	case !utf8.Valid(body):
		rec.Body, rec.BodyBase64 = json.RawMessage("null"), body
	case json.Valid(body):
		rec.Body = body
	default:
		var text bytes.Buffer
		enc := json.NewEncoder(&text)
		enc.SetEscapeHTML(false)
		_ = enc.Encode(string(body)) // a string always encodes
		rec.Body = text.Bytes()
	}
}

// A state is how far a request has got.
type state uint8

const (
	stateNew     state = iota // not in the results file
	statePending              // sent without effect, as when refused for rate
	stateSending              // may have reached the API; no answer yet
	stateDone                 // accepted
	stateFailed               // rejected
	stateUnknown              // may or may not have been applied
)

var stateNames = []string{"", "pending", "sending", "done", "failed", "unknown"}

func (s state) MarshalText() ([]byte, error) { return []byte(stateNames[s]), nil }

func (s *state) UnmarshalText(text []byte) error {
	i := slices.Index(stateNames, string(text))
	if i < 0 {
		return fmt.Errorf("no such state as %.20q", text)
	}
	*s = state(i)
	return nil
}

func (f fingerprint) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, f[:]), nil }

func (f *fingerprint) UnmarshalText(text []byte) error {
	if len(text) != hex.EncodedLen(len(f)) {
		return fmt.Errorf("%.20q is not a request's fingerprint", text)
	}
	_, err := hex.Decode(f[:], text)
	return err
}
