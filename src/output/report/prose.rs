//! Sentences as the page sets them.

use maud::{Markup, html};

use crate::{output::text::clean, types::words};

/// Of a long list it shows the ends, and opens to show all.
pub(super) fn foldable(text: &str) -> Markup {
    let short = words::abridged(text);
    html! {
        @if short == text {
            (clean(text))
        } @else {
            details.list { summary { (clean(&short)) } (clean(text)) }
        }
    }
}

/// A browser would break a line at the hyphen of a name, or of `<->`.
pub(super) fn heading(text: &str) -> Markup {
    html! { @for word in words::abridged(text).split(' ') { " " span.word { (clean(word)) } } }
}
