// Package ratepace paces HTTP requests by the rate-limit headers of their
// replies, so that a long job finishes without being refused and without
// leaving quota unused. It needs no configuration:
//
//	client := ratepace.NewClient(nil)
//
// [Transport] does the pacing, and resends a request that is refused all the
// same. [NewClient] adds retries for faults. [WithHints] lets a caller say what
// the headers cannot, such as how much work is left. Package server writes the
// headers that this package reads.
package ratepace
