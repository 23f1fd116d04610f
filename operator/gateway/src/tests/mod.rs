mod charges;
mod meters;
mod requests;
mod routes;
mod throttles;
