// Package pacer decides when a request may be sent. It keeps the budgets that
// replies describe, spaces requests so that each budget lasts until its reset,
// and queues the callers who have to wait. It knows no HTTP.
//
// Most programs use package ratepace and come here only for its vocabulary: a
// [Strategy] to choose, a [Reading] to return from a custom parser, a [Budget]
// to display. To pace another protocol, call [Pacer.Admit] before each request
// and [Ticket.Done] after it.
package pacer
