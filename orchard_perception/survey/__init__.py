"""Maps of crowns, trees and field classes from aerial images."""
