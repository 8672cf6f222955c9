//! Inline SVG icons.

use leptos::prelude::*;

#[derive(Clone, Copy)]
pub enum Symbol {
    Pulse,
    Grid,
    Inbox,
    Bolt,
    Shield,
    Code,
    Gauge,
    Stop,
    Bell,
    Tree,
    List,
    Play,
    Plug,
    Sunrise,
    Route,
    Search,
    Sliders,
    Menu,
    Speech,
    Exchange,
    Bars,
}

#[component]
pub fn Icon(symbol: Symbol) -> impl IntoView {
    let path = match symbol {
        Symbol::Pulse => "M3 12h4l2.5 6 5-12 2.5 6h4",
        Symbol::Grid => "M4 4h6.5v6.5H4zM13.5 4H20v6.5h-6.5zM4 13.5h6.5V20H4zM13.5 13.5H20V20h-6.5z",
        Symbol::Inbox => "M3.5 13 6 5h12l2.5 8v6h-17zM3.5 13H9l1 2.5h4l1-2.5h5.5",
        Symbol::Bolt => "M13.5 3 5 13.5h6L10.5 21 19 10.5h-6z",
        Symbol::Shield => "M12 3 5 6v6c0 4 3 7.5 7 9 4-1.5 7-5 7-9V6zM9 12l2.2 2.2L15 10",
        Symbol::Gauge => "M4.5 18a9 9 0 1 1 15 0zM12 14l4-5",
        Symbol::Stop => "M8.5 3.5h7l5 5v7l-5 5h-7l-5-5v-7zM8.5 12h7",
        Symbol::Bell => "M6 17v-6a6 6 0 0 1 12 0v6l1.5 1.5h-15zM10 21h4",
        Symbol::Tree => "M9 3.5h6v5H9zM3.5 15.5h6v5h-6zM14.5 15.5h6v5h-6zM12 8.5V12M6.5 15.5V12h11v3.5",
        Symbol::List => "M4 6.5 5.5 8 8 5M4 15.5 5.5 17 8 14M12 7h8M12 16h8",
        Symbol::Play => "M7 4.5v15l12-7.5z",
        Symbol::Plug => "M9 3v5M15 3v5M6 8h12v4a6 6 0 0 1-12 0zM12 18v3",
        Symbol::Sunrise => "M3 19h18M7 19a5 5 0 0 1 10 0M12 6v4M4.5 10.5 7 13M19.5 10.5 17 13",
        Symbol::Route => {
            "M3.5 4.5h6v5h-6zM14.5 14.5h6v5h-6zM9.5 7h5a3 3 0 0 1 3 3v4.5M6.5 9.5V14a3 3 0 0 0 3 3h5"
        }
        Symbol::Search => "M10.5 17a6.5 6.5 0 1 1 0-13 6.5 6.5 0 0 1 0 13zM15.5 15.5 20 20",
        Symbol::Sliders => "M4 7h9M17 7h3M4 17h3M11 17h9M13 4.5h4v5h-4zM7 14.5h4v5H7z",
        Symbol::Speech => "M4 5h16v11h-8l-4.5 4v-4H4zM8 9h8M8 12.5h5",
        Symbol::Exchange => "M4 8h15M15.5 4.5 19 8l-3.5 3.5M20 16H5M8.5 12.5 5 16l3.5 3.5",
        Symbol::Bars => "M4 20h16M7 16v-5M12 16V5M17 16V8",
        Symbol::Menu => "M4 7h16M4 12h16M4 17h16",
        Symbol::Code => "M8 7l-5 5 5 5M16 7l5 5-5 5",
    };
    view! {
        <svg class="icon" viewBox="0 0 24 24" aria-hidden="true">
            <path d=path />
        </svg>
    }
}
